// For headers. Sources that build or take apart JSON include common/base/json.h, which is slow to compile.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace nimbus {
using Json = nlohmann::json;
}  // namespace nimbus
