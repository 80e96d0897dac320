#include "proto/reader/yaml.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <istream>
#include <map>

#include "common/base/json.h"
#include "common/base/text.h"
#include "proto/reader/document.h"

namespace nimbus {
namespace {

constexpr size_t kMaxQueuedTokens = 650'000;

// The parser reads all of a [list] or {mapping} into tokens, of about 100 bytes each, before it reports any
// of it. This gives it the text, and ends that early once it may be holding too many.
class GuardedText final : public std::streambuf {
 public:
  explicit GuardedText(std::string_view text) : rest_(text) {}

  void NoteProgress() { tokens_ = 0; }
  bool cut_short() const { return cut_short_; }

 private:
  int_type underflow() override {
    if (tokens_ > kMaxQueuedTokens) cut_short_ = true;
    if (cut_short_ || rest_.empty()) return traits_type::eof();
    const size_t size = rest_.copy(piece_, sizeof piece_);
    rest_.remove_prefix(size);
    for (const char c : std::string_view(piece_, size)) Count(c);
    setg(piece_, piece_, piece_ + size);
    return traits_type::to_int_type(piece_[0]);
  }

  // Each with the most tokens that it and a scalar after it can make.
  void Count(char c) {
    const auto among = [](char wanted, std::string_view set) { return set.find(wanted) != set.npos; };
    if (among(c, "[{")) tokens_ += 6;
    if (among(c, ",:?#&!]}")) tokens_ += 3;
    if (among(c, "\"'") && among(last_, "\"'")) ++tokens_;
    if (c == '*' && !among(last_, "\"'")) tokens_ += 3;
    if (static_cast<unsigned char>(c) <= ' ' && last_ == '-') tokens_ += 3;
    if (static_cast<unsigned char>(c) > ' ') last_ = c;
  }

  std::string_view rest_;
  char piece_[4096] = {};
  char last_ = 0;
  size_t tokens_ = 0;
  bool cut_short_ = false;
};

// The library's own tree would take ten times the memory, and has no limits. Only an exception stops the
// parser.
class JsonFromEvents final : public YAML::EventHandler {
 public:
  struct Refusal {
    std::string message;
  };

  explicit JsonFromEvents(GuardedText& text) : text_(text) {}

  Json first_document;
  size_t documents = 0;  // That are not empty.

 private:
  // What a value costs once it is written out.
  struct Size {
    size_t values = 0;
    size_t bytes = 0;
    size_t depth = 0;
  };

  struct Value {
    Json json;
    Size size;
  };

  struct Level {
    Value value;
    YAML::anchor_t anchor = YAML::NullAnchor;
    YAML::Mark mark;
    std::optional<std::string> key;  // Whose value comes next.
  };

  // At a stray comma or bracket the parser would report one empty document after another.
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (mark.pos == document_start_) Refuse(mark, "a comma or a bracket belongs to no list or mapping");
    document_start_ = mark.pos;
    anchored_.clear();
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { AddNew(mark, anchor, {Json(), {1}}); }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& text) override {
    AddNew(mark, anchor, {Json(text), {1, text.size()}});
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchored_.find(anchor);
    // One that is not finished yet would hold itself.
    if (found == anchored_.end() || open_.size() + found->second.size.depth > kMaxJsonDepth)
      RefuseDepth(mark);
    SpendOnCopy(mark, found->second.size);
    Place(mark, YAML::NullAnchor, found->second);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    Open(mark, anchor, Json::array());
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    Open(mark, anchor, Json::object());
  }
  void OnSequenceEnd() override { Close(); }
  void OnMapEnd() override { Close(); }

  void Open(const YAML::Mark& mark, YAML::anchor_t anchor, Json container) {
    if (open_.size() == kMaxJsonDepth) RefuseDepth(mark);
    Spend(mark, {1});
    open_.push_back({{std::move(container), {1, 0, 1}}, anchor, mark});
  }

  void Close() {
    Level level = std::move(open_.back());
    open_.pop_back();
    Place(level.mark, level.anchor, std::move(level.value));
  }

  void AddNew(const YAML::Mark& mark, YAML::anchor_t anchor, Value value) {
    Spend(mark, value.size);
    Place(mark, anchor, std::move(value));
  }

  void Place(const YAML::Mark& mark, YAML::anchor_t anchor, Value value) {
    if (anchor != YAML::NullAnchor) {
      SpendOnCopy(mark, value.size);
      anchored_[anchor] = value;
    }
    if (open_.empty()) return TakeDocument(std::move(value.json));
    Level& parent = open_.back();
    Size& size = parent.value.size;
    size = {size.values + value.size.values, size.bytes + value.size.bytes,
            std::max(size.depth, value.size.depth + 1)};
    if (parent.value.json.is_array()) return parent.value.json.push_back(std::move(value.json));
    if (!parent.key) return TakeKey(mark, value.json);
    parent.value.json[*parent.key] = std::move(value.json);
    parent.key.reset();
  }

  void TakeKey(const YAML::Mark& mark, const Json& key) {
    if (!key.is_string()) Refuse(mark, "a key must be text");
    Level& parent = open_.back();
    parent.key = key.get<std::string>();
    if (parent.value.json.contains(*parent.key)) Refuse(mark, "this key is repeated");
    if (parent.key == "<<") Refuse(mark, "merge keys are not supported; write the keys out");
  }

  void TakeDocument(Json document) {
    if (document.is_null()) return;
    if (++documents == 1) first_document = std::move(document);
  }

  void Spend(const YAML::Mark& mark, const Size& size) {
    if (text_.cut_short()) throw Refusal();
    text_.NoteProgress();
    spent_.values += size.values;
    spent_.bytes += size.bytes;
    if (spent_.values > kMaxDocumentValues)
      Refuse(mark, fmt::format("the document has more than {} values", kMaxDocumentValues));
  }

  // Aliases let a small file stand for a huge one.
  void SpendOnCopy(const YAML::Mark& mark, const Size& size) {
    if (spent_.values + size.values > kMaxDocumentValues || spent_.bytes + size.bytes > 4 * kMaxDocumentBytes)
      Refuse(mark, "its aliases expand too far");
    Spend(mark, size);
  }

  [[noreturn]] void RefuseDepth(const YAML::Mark& mark) const {
    Refuse(mark, fmt::format("nested more than {} deep", kMaxJsonDepth));
  }

  [[noreturn]] void Refuse(const YAML::Mark& mark, std::string_view why) const {
    std::string path;
    for (const Level& level : open_) {
      if (level.value.json.is_array()) path += fmt::format("[{}]", level.value.json.size());
      if (level.key) path += (path.empty() ? "" : ".") + Printable(level.key->substr(0, 100));
    }
    throw Refusal{fmt::format("{}{}{} (line {})", path, path.empty() ? "" : ": ", why, mark.line + 1)};
  }

  GuardedText& text_;
  std::vector<Level> open_;
  std::map<YAML::anchor_t, Value> anchored_;
  Size spent_;
  std::optional<int> document_start_;
};

// The parser's own words do not name these causes.
std::string_view Hint(const YAML::Exception& error, std::string_view text) {
  if (error.msg.find("anchor") != std::string::npos || error.msg.find("alias") != std::string::npos) {
    return R"(; a value that begins with * needs quotes: "*.example.com")";
  }
  if (text.find("\n\t") != std::string_view::npos) return "; indent with spaces, not tabs";
  return text.find("\u00a0") != std::string_view::npos ? "; the file has a no-break space (U+00A0)" : "";
}

// The parser takes no lone CR for a line's end, so a comment would swallow the keys after it.
Result<> CheckLineEnds(std::string_view text) {
  for (size_t at = 1; at < text.size(); ++at) {
    if (text[at - 1] == '\r' && text[at] != '\n' && text[at] != 0)
      return Fail(Error::kInvalid, "a line ends with CR alone; save it with LF or CRLF");
  }
  return {};
}

Result<Json> ReadDocuments(GuardedText& guarded, std::string_view text) {
  JsonFromEvents builder(guarded);
  try {
    std::istream input(&guarded);
    YAML::Parser parser(input);
    while (parser.HandleNextDocument(builder)) continue;
  } catch (const JsonFromEvents::Refusal& refusal) {
    return Fail(Error::kInvalid, "{}", refusal.message);
  } catch (const YAML::Exception& error) {
    return Fail(Error::kInvalid, "line {}, column {}: {}{}", error.mark.line + 1, error.mark.column + 1,
                Printable(error.msg), Hint(error, text));
  }
  if (builder.documents == 0) return Fail(Error::kInvalid, "it is empty");
  if (builder.documents > 1)
    return Fail(Error::kInvalid, "it holds {} YAML documents, not one", builder.documents);
  return std::move(builder.first_document);
}

}  // namespace

Result<Json> ParseYaml(std::string_view text) {
  TRY(CheckLineEnds(text));
  GuardedText guarded(text);
  Result<Json> document = ReadDocuments(guarded, text);
  if (!guarded.cut_short()) return document;
  return Fail(Error::kInvalid, "one [list], {{mapping}} or text in it is too long, or nested too deep");
}

}  // namespace nimbus
