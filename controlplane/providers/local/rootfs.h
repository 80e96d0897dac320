#pragma once

#include <cstdint>
#include <string>

#include "controlplane/providers/local/layout.h"

namespace nimbus::local {

struct RootfsPlan {
  std::string image;    // An unpacked image, shared and never written. Its content is untrusted.
  std::string runtime;  // Mounted at /.nimbus.
  uint32_t first_id = 0;
  uint64_t disk_bytes = 0;  // Zero for no limit.
};

// Mounts the sandbox's file system at kRootfs. The caller must be in a mount namespace of its own.
Result<> MountRootfs(const SandboxFolder& folder, const RootfsPlan& plan);
void UnmountRootfs();

}  // namespace nimbus::local
