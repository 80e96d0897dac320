// The files that people write: JSON or YAML.
#pragma once

#include <string>
#include <string_view>

#include "common/base/json_fwd.h"
#include "common/base/result.h"

namespace nimbus {

inline constexpr size_t kMaxDocumentBytes = 4 * 1024 * 1024;
// Twice what the two longest lists of hosts have.
inline constexpr size_t kMaxDocumentValues = 400'000;

enum class Syntax { kJson, kYaml };

// YAML scalars and JSON fractions come back as the strings they were written as; Node converts them.
Result<Json> ParseDocument(std::string_view text, Syntax syntax);

// A name that ends in .json is JSON, and any other YAML. Errors do not name the file.
Result<Json> LoadDocument(const std::string& path);

}  // namespace nimbus
