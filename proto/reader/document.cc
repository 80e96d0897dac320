#include "proto/reader/document.h"

#include <fcntl.h>
#include <yaml-cpp/yaml.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/io/files.h"

namespace nimbus {
namespace {

class YamlConverter {
 public:
  Result<Json> Convert(const YAML::Node& node, const std::string& path, size_t depth) {
    // Aliases let a small file stand for a huge or endless one.
    spent_ += 8 + node.Scalar().size();
    if (spent_ > 4 * kMaxDocumentBytes) return Reject(node, path, "its aliases expand too far");
    if (node.IsScalar()) return Json(node.Scalar());
    if (node.IsNull()) return Json();
    if (depth == kMaxJsonDepth) return Reject(node, path, fmt::format("nested more than {} deep", depth));
    if (node.IsMap()) return ConvertMapping(node, path, depth);
    Json list = Json::array();
    for (const YAML::Node& item : node) {
      TRY_ASSIGN(Json value, Convert(item, fmt::format("{}[{}]", path, list.size()), depth + 1));
      list.push_back(std::move(value));
    }
    return list;
  }

 private:
  Result<Json> ConvertMapping(const YAML::Node& node, const std::string& path, size_t depth) {
    Json mapping = Json::object();
    for (const auto& entry : node) {
      if (!entry.first.IsScalar()) return Reject(entry.first, path, "a key must be text");
      const std::string& key = entry.first.Scalar();
      spent_ += key.size();
      const std::string child = path + (path.empty() ? "" : ".") + Printable(key.substr(0, 100));
      if (mapping.contains(key)) return Reject(entry.first, child, "this key is repeated");
      if (key == "<<") return Reject(entry.first, child, "merge keys are not supported; write the keys out");
      TRY_ASSIGN(mapping[key], Convert(entry.second, child, depth + 1));
    }
    return mapping;
  }

  static Failure Reject(const YAML::Node& node, const std::string& path, std::string_view why) {
    return Fail(Error::kInvalid, "{}{}{} (line {})", path, path.empty() ? "" : ": ", why,
                node.Mark().line + 1);
  }

  size_t spent_ = 0;
};

// The parser's own words do not name these causes.
std::string_view Hint(const YAML::Exception& error, std::string_view text) {
  if (error.msg.find("anchor") != std::string::npos || error.msg.find("alias") != std::string::npos) {
    return R"(; a value that begins with * needs quotes: "*.example.com")";
  }
  if (text.find("\n\t") != std::string_view::npos) return "; indent with spaces, not tabs";
  return text.find("\u00a0") != std::string_view::npos ? "; the file has a no-break space (U+00A0)" : "";
}

Result<Json> ParseYaml(std::string_view text) {
  // The parser takes no lone CR for a line's end, so a comment would swallow the keys after it.
  for (size_t at = 0; (at = text.find('\r', at)) < text.size() - 1;) {
    if (text[++at] != '\n' && text[at] != 0)
      return Fail(Error::kInvalid, "a line ends with CR alone; save it with LF or CRLF");
  }
  try {
    std::vector<YAML::Node> documents;
    for (const YAML::Node& document : YAML::LoadAll(std::string(text))) {
      if (!document.IsNull()) documents.push_back(document);
    }
    if (documents.empty()) return Fail(Error::kInvalid, "it is empty");
    if (documents.size() > 1)
      return Fail(Error::kInvalid, "it holds {} YAML documents, not one", documents.size());
    return YamlConverter().Convert(documents.front(), "", 0);
  } catch (const YAML::Exception& error) {
    return Fail(Error::kInvalid, "line {}, column {}: {}{}", error.mark.line + 1, error.mark.column + 1,
                Printable(error.msg), Hint(error, text));
  }
}

}  // namespace

Result<Json> ParseDocument(std::string_view text, Syntax syntax) {
  if (text.size() > kMaxDocumentBytes) {
    return Fail(Error::kExhausted, "it is over the limit of {} bytes", kMaxDocumentBytes);
  }
  if (Trim(text).empty()) return Fail(Error::kInvalid, "it is empty");
  return syntax == Syntax::kJson ? ParseJson(text, Fractions::kAsWritten) : ParseYaml(text);
}

Result<Json> LoadDocument(const std::string& path) {
  const Fd file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return FailErrno("open");
  TRY_ASSIGN(const std::string text, ReadAll(file.get(), kMaxDocumentBytes));
  return ParseDocument(text, ToLower(path).ends_with(".json") ? Syntax::kJson : Syntax::kYaml);
}

}  // namespace nimbus
