#pragma once

#include <optional>
#include <string>

#include "common/base/result.h"
#include "controlplane/decisions/disk.h"

namespace nimbus {

// Of the disk that holds `path`. Without a `reserve` it has the default one.
Result<DiskSpace> ReadDiskSpace(const std::string& path, std::optional<uint64_t> reserve);

}  // namespace nimbus
