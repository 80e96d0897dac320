#include "proto/namespace/policy_file.h"

#include <yaml-cpp/yaml.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/io/files.h"
#include "proto/reader/document.h"

namespace nimbus {
namespace {

void FindLines(const YAML::Node& node, const std::string& path, std::map<std::string, int>& lines) {
  size_t index = 0;
  for (const auto& child : node) {
    const std::string entry = node.IsMap()
                                  ? fmt::format("{}{}{}", path, path.empty() ? "" : ".", child.first.Scalar())
                                  : fmt::format("{}[{}]", path, index++);
    lines[entry] = (node.IsMap() ? child.first.Mark() : child.Mark()).line + 1;
    FindLines(node.IsMap() ? child.second : YAML::Node(child), entry, lines);
  }
}

}  // namespace

Result<PolicyFile> PolicyFile::Load(const std::string& path) {
  // Read once, as it may be a pipe.
  TRY_ASSIGN(const std::string text, ReadFile(path == "-" ? "/dev/stdin" : path, kMaxDocumentBytes));
  const std::string context = "cannot load " + path;
  TRY_ASSIGN(
      Json document,
      Within(context, ParseDocument(text, ToLower(path).ends_with(".json") ? Syntax::kJson : Syntax::kYaml)));
  PolicyFile file;
  file.policy_alone_ = !document.contains("name") && !document.contains("credentials");
  if (document.is_object()) document.emplace("name", "policy");
  file.path_ = path;
  TRY_ASSIGN(file.spec, Within(context, ParseNamespace(document)));
  try {
    FindLines(YAML::Load(text), "", file.lines_);
  } catch (const YAML::Exception&) {
    // JSON that is not also YAML, such as a surrogate pair, goes without line numbers.
  }
  return file;
}

int PolicyFile::LineOf(const std::string& entry) const {
  return lines_.contains(entry) ? lines_.at(entry) : 0;
}

std::string PolicyFile::Where(const std::string& entry) const {
  return LineOf(entry) > 0 ? fmt::format("{}:{}", path_, LineOf(entry)) : path_;
}

}  // namespace nimbus
