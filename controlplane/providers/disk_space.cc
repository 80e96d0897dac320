#include "controlplane/providers/disk_space.h"

#include <sys/statvfs.h>

namespace nimbus {

Result<DiskSpace> ReadDiskSpace(const std::string& path, std::optional<uint64_t> reserve) {
  struct statvfs disk {};
  if (statvfs(path.c_str(), &disk) != 0) return FailErrno("cannot look at the disk of {}", path);
  const uint64_t total = disk.f_blocks * disk.f_frsize;
  return DiskSpace{total, disk.f_bavail * disk.f_frsize, reserve.value_or(DefaultReserve(total))};
}

}  // namespace nimbus
