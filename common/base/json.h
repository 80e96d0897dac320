#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "common/base/json_fwd.h"
#include "common/base/result.h"

// Compiled once, in json.cc.
extern template class nlohmann::basic_json<>;

namespace nimbus {

inline constexpr size_t kMaxJsonDepth = 32;

// kAsWritten turns a number with a fraction into the string it was written as, so 1.10 is not read as 1.1.
enum class Fractions { kAsNumbers, kAsWritten };

// Parses untrusted JSON. Refuses a repeated key, by its path, and nesting beyond kMaxJsonDepth.
// An error gives the position but never quotes the input, which may hold a secret.
Result<Json> ParseJson(std::string_view text, Fractions fractions = Fractions::kAsNumbers,
                       size_t max_values = SIZE_MAX);

// Never throws: bytes that are not UTF-8 become U+FFFD.
std::string DumpJson(const Json& value, int indent = -1);

}  // namespace nimbus
