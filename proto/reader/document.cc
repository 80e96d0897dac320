#include "proto/reader/document.h"

#include <fcntl.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/io/files.h"
#include "proto/reader/yaml.h"

namespace nimbus {

Result<Json> ParseDocument(std::string_view text, Syntax syntax) {
  if (text.size() > kMaxDocumentBytes) {
    return Fail(Error::kExhausted, "it is over the limit of {} bytes", kMaxDocumentBytes);
  }
  if (Trim(text).empty()) return Fail(Error::kInvalid, "it is empty");
  return syntax == Syntax::kJson ? ParseJson(text, Fractions::kAsWritten, kMaxDocumentValues)
                                 : ParseYaml(text);
}

Result<Json> LoadDocument(const std::string& path) {
  const Fd file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return FailErrno("open");
  TRY_ASSIGN(const std::string text, ReadAll(file.get(), kMaxDocumentBytes));
  return ParseDocument(text, ToLower(path).ends_with(".json") ? Syntax::kJson : Syntax::kYaml);
}

}  // namespace nimbus
