#include "common/base/json.h"

#include "common/base/text.h"

template class nlohmann::basic_json<>;

namespace nimbus {
namespace {

// The library's own builder takes repeated keys and any depth. The methods are its SAX interface.
class Builder {
 public:
  Builder(Fractions fractions, size_t max_values) : fractions_(fractions), max_values_(max_values) {}

  Json root;
  std::string problem;

  bool null() { return Add(nullptr); }
  bool boolean(bool value) { return Add(value); }
  bool number_integer(int64_t value) { return Add(value); }
  bool number_unsigned(uint64_t value) { return Add(value); }
  bool number_float(double value, const std::string& text) {
    return fractions_ == Fractions::kAsWritten ? Add(text) : Add(value);
  }
  bool string(std::string& value) { return Add(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) { return false; }
  bool start_object(size_t /*size*/) { return Open(Json::object()); }
  bool start_array(size_t /*size*/) { return Open(Json::array()); }
  bool end_object() { return Close(); }
  bool end_array() { return Close(); }

  bool key(std::string& name) {
    open_.back().key = std::move(name);
    return !open_.back().value->contains(open_.back().key) || Reject("this key is repeated");
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) {
    const std::string_view message = Cut(error.what(), ' ').second;
    problem = message.substr(0, std::min(message.find("; last read"), message.find(" parsing '")));
    return false;
  }

 private:
  struct Level {
    Json* value;
    std::string key;
  };

  Json& Next() {
    if (open_.empty()) return root;
    Json& parent = *open_.back().value;
    return parent.is_array() ? parent.emplace_back() : parent[open_.back().key];
  }

  bool Add(Json value) {
    Next() = std::move(value);
    return Count();
  }

  bool Count() {
    return ++values_ <= max_values_ ||
           Reject(fmt::format("the document has more than {} values", max_values_));
  }

  bool Open(Json container) {
    Json& placed = Next();
    placed = std::move(container);
    if (!Count()) return false;
    if (open_.size() == kMaxJsonDepth) return Reject(fmt::format("nested more than {} deep", kMaxJsonDepth));
    open_.push_back({&placed, ""});
    return true;
  }

  bool Close() {
    open_.pop_back();
    return true;
  }

  bool Reject(std::string_view why) {
    for (const Level& level : open_) {
      problem += level.value->is_array() ? fmt::format("[{}]", level.value->size() - 1)
                                         : (problem.empty() ? "" : ".") + Printable(level.key.substr(0, 100));
    }
    problem += fmt::format(": {}", why);
    return false;
  }

  Fractions fractions_;
  size_t max_values_;
  size_t values_ = 0;
  std::vector<Level> open_;
};

}  // namespace

Result<Json> ParseJson(std::string_view text, Fractions fractions, size_t max_values) {
  // The parser would take a NUL for the end, and ignore the rest.
  if (text.find('\0') != std::string_view::npos) {
    return Fail(Error::kInvalid, "it holds NUL bytes, as UTF-16 does; JSON must be UTF-8");
  }
  Builder builder(fractions, max_values);
  if (!Json::sax_parse(text, &builder)) return Failure(Error{std::move(builder.problem), Error::kInvalid});
  return std::move(builder.root);
}

std::string DumpJson(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace nimbus
