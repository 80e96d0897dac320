#pragma once

#include <string_view>

#include "common/base/json_fwd.h"
#include "common/base/result.h"

namespace nimbus {

// Parses one untrusted document within the limits of document.h. Scalars come back as strings.
Result<Json> ParseYaml(std::string_view text);

}  // namespace nimbus
