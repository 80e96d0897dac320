#include "egress-proxy/leak/counter.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <array>
#include <utility>

#include "common/io/files.h"

namespace nimbus::egress {
namespace {

using Label = std::array<char, 40>;

constexpr Label kCounterFormat{"nimbus egress-proxy leak counter 1\n"};

// All zero if it cannot be read, which is then never taken for the same boot.
Label BootId() {
  Label id{};
  ReadFile("/proc/sys/kernel/random/boot_id", id.size()).value_or("").copy(id.data(), id.size());
  return id;
}

}  // namespace

// In the machine's byte order, and within one sector.
struct LeakCounter::File {
  Label format = kCounterFormat;
  Label boot = BootId();  // In which `bits` was last right.
  uint64_t bits = 0;
  uint64_t bits_at_most = 0;
};

void LeakCounter::Close::operator()(File* file) const {
  file->bits_at_most = file->bits;
  munmap(file, sizeof(File));
}

Result<> LeakCounter::Create(const std::string& path) {
  const File file;
  return WriteFile(path, {reinterpret_cast<const char*>(&file), sizeof file}, 0600, Survives::kPowerLoss);
}

Result<LeakCounter> LeakCounter::Open(const std::string& path) {
  TRY_ASSIGN(const Fd fd, OpenFile(path, O_RDWR));
  File stored;
  const bool whole = read(fd.get(), &stored, sizeof stored) == sizeof stored;
  if (!whole || stored.format != kCounterFormat || stored.bits > stored.bits_at_most)
    return Fail(Error::kInvalid, "cannot load {}: it is damaged, or from a newer version", path);
  void* const memory = mmap(nullptr, sizeof(File), PROT_READ | PROT_WRITE, MAP_SHARED, fd.get(), 0);
  if (memory == MAP_FAILED) return FailErrno("cannot map {}", path);
  LeakCounter counter;
  counter.file_.reset(static_cast<File*>(memory));
  const Label boot = BootId();
  if (stored.boot != boot || boot == Label()) counter.file_->bits = stored.bits_at_most;
  counter.file_->boot = boot;
  return counter;
}

uint64_t LeakCounter::bits() const { return file_->bits; }

Result<> LeakCounter::Add(uint64_t bits, uint64_t ahead) {
  const uint64_t total = file_->bits + bits;
  if (total > file_->bits_at_most) {
    const uint64_t on_disk = std::exchange(file_->bits_at_most, total + ahead);
    if (msync(file_.get(), sizeof(File), MS_SYNC) != 0) {
      file_->bits_at_most = on_disk;
      return FailErrno("cannot write the leak counter");
    }
  }
  file_->bits = total;
  return {};
}

}  // namespace nimbus::egress
