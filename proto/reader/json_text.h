// Reads JSON text into a type, for sources that would otherwise need the slow common/base/json.h.
#pragma once

#include <functional>
#include <string_view>
#include <type_traits>

#include "proto/reader/reader.h"

namespace nimbus {

Result<> VisitJsonText(std::string_view text, const std::function<void(const Node&)>& visit);

// Like ReadJson.
template <typename Read, typename T = std::invoke_result_t<Read, const Node&>>
Result<T> ReadJsonText(std::string_view text, Read read) {
  T value{};
  TRY(VisitJsonText(text, [&](const Node& root) { value = read(root); }));
  return value;
}

}  // namespace nimbus
