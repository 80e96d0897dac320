#pragma once

#include <cstdint>
#include <string>

#include "controlplane/providers/local/disk.h"

namespace nimbus::local {

struct RootfsPlan {
  std::string image;    // An unpacked image, shared and never written. Its content is untrusted.
  std::string runtime;  // Mounted at /.nimbus.
  uint32_t first_id = 0;
  DiskPlan disk;
};

// Mounts the sandbox's file system at kRootfs, and its user namespace at kUserNamespace. The caller must be
// in a mount namespace of its own.
// Gives its disk, or null if it has none.
Result<std::unique_ptr<Disk>> MountRootfs(const SandboxFolder& folder, const RootfsPlan& plan);
void UnmountRootfs();

}  // namespace nimbus::local
