#pragma once

#include <cstdint>
#include <string>

#include "common/base/result.h"

namespace nimbus::docker {

// At most `limit` bytes, from `offset` on, of the file in the tar archive that `fd` gives.
Result<std::string> ReadOnlyFile(int fd, uint64_t offset, size_t limit);

}  // namespace nimbus::docker
