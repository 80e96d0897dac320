#include "controlplane/store/ballast.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include <algorithm>

namespace nimbus::sql {
namespace {

constexpr off_t kBallastBytes = 8 << 20;
constexpr off_t kReleasedAtOnce = 128 << 10;
constexpr Duration kRestoreInterval = std::chrono::seconds(1);

}  // namespace

Ballast::Ballast(const std::string& path) : file_(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600)) {
  Restore();
}

uint64_t Ballast::FreeBytes() const {
  struct statvfs disk {};
  return fstatvfs(file_.get(), &disk) == 0 ? disk.f_bavail * disk.f_frsize : UINT64_MAX;
}

bool Ballast::IsNeeded() const { return FreeBytes() < kBallastBytes; }

bool Ballast::ReleaseSome() {
  whole_ = false;
  const off_t size = lseek(file_.get(), 0, SEEK_END);
  return size > 0 && ftruncate(file_.get(), std::max<off_t>(size - kReleasedAtOnce, 0)) == 0;
}

void Ballast::Restore() {
  if (whole_ || !next_try_.passed()) return;
  next_try_ = Deadline(kRestoreInterval);
  if (FreeBytes() < 2 * kBallastBytes) return;
  whole_ = fallocate(file_.get(), 0, 0, kBallastBytes) == 0;
}

}  // namespace nimbus::sql
