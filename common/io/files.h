// Blocking file I/O.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "common/base/result.h"
#include "common/io/fd.h"

namespace nimbus {

// open(2) with O_CLOEXEC.
Result<Fd> OpenFile(const std::string& path, int flags, mode_t mode = 0600);

// Both fail with kExhausted once there are more than `limit` bytes.
Result<std::string> ReadAll(int fd, size_t limit);
Result<std::string> ReadFile(const std::string& path, size_t limit);

Result<> WriteAll(int fd, std::string_view data);

// kPowerLoss also waits for the disk.
enum class Survives { kCrash, kPowerLoss };

// Replaces `path` in one step: a reader sees the old content or the new, never a part.
Result<> WriteFile(const std::string& path, std::string_view data, mode_t mode,
                   Survives survives = Survives::kCrash);

// mkdir -p. Only the last folder gets `mode`.
Result<> MakeDirectories(const std::string& path, mode_t mode);

bool Exists(const std::string& path);

}  // namespace nimbus
