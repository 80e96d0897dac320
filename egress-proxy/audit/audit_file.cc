#include "egress-proxy/audit/audit_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/io/files.h"
#include "egress-proxy/audit/audit_record.h"

namespace nimbus::egress {

Result<AuditFile> AuditFile::Open(const std::string& path, std::optional<uint64_t> capacity) {
  struct stat status {};
  AuditFile file;
  file.path_ = path;
  file.capacity_ = capacity;
  file.regular_ = stat(path.c_str(), &status) != 0 || S_ISREG(status.st_mode);
  if (!file.regular_) {
    // Its reader may come later.
    if (const Result<> opened = file.OpenPipe(); !opened && !S_ISFIFO(status.st_mode))
      return Failure(opened.error());
    return file;
  }
  TRY_ASSIGN(file.fd_, OpenFile(path, O_RDWR | O_CREAT | O_APPEND));
  file.size_ = lseek(file.fd_.get(), 0, SEEK_END);
  file.allocated_ = file.size_;
  file.drained_ = std::max<off_t>(lseek(file.fd_.get(), 0, SEEK_DATA), 0);
  return file;
}

// One that we held open for reading too would never report that its reader has gone.
Result<> AuditFile::OpenPipe() {
  fd_.Reset(open(path_.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC));
  if (fd_) return {};
  if (errno == ENXIO) return Fail(Error::kUnavailable, "cannot write {}: nothing reads it", path_);
  return FailErrno("cannot open {}", path_);
}

Result<std::string> AuditFile::ReadAt(uint64_t offset, size_t size) const {
  std::string text(size, 0);
  if (size > 0 &&
      pread(fd_.get(), text.data(), size, static_cast<off_t>(offset)) != static_cast<ssize_t>(size)) {
    return FailErrno("cannot read {}", path_);
  }
  return text;
}

Result<std::string> AuditFile::RecoverLastLine() {
  const uint64_t start = size_ - std::min<uint64_t>(size_, kMaxDrainBytes);
  TRY_ASSIGN(const std::string tail, ReadAt(start, size_ - start));
  const size_t whole = tail.rfind('\n') + 1;
  if (whole < tail.size()) {
    const std::string_view torn = std::string_view(tail).substr(whole, kRecordStart.size());
    if (!kRecordStart.starts_with(torn)) return std::string(torn);  // Not ours to cut. The caller refuses it.
    size_ = allocated_ = start + whole;
    if (ftruncate(fd_.get(), static_cast<off_t>(size_)) != 0) return FailErrno("cannot mend {}", path_);
  }
  const std::string_view lines = std::string_view(tail).substr(0, whole > 0 ? whole - 1 : 0);
  return std::string(lines.substr(lines.rfind('\n') + 1));
}

Result<> AuditFile::MakeRoom(uint64_t bytes) {
  if (capacity_ && size_ - drained_ + bytes > *capacity_) {
    return Fail(Error::kExhausted, "the spool is full, as the control plane has not drained it");
  }
  if (!regular_ || size_ + bytes <= allocated_) return {};
  size_ = lseek(fd_.get(), 0, SEEK_END);  // A log rotator may have emptied it.
  // In steps that grow with the log, so an idle proxy takes little and a busy one asks seldom.
  for (const uint64_t step : {bytes + std::clamp<uint64_t>(size_, 16 << 10, 4 << 20), bytes}) {
    if (fallocate(fd_.get(), FALLOC_FL_KEEP_SIZE, static_cast<off_t>(size_), static_cast<off_t>(step)) == 0 ||
        errno == EOPNOTSUPP) {
      allocated_ = size_ + step;
      return {};
    }
  }
  return FailErrno("cannot make room in {}", path_);
}

Result<> AuditFile::Append(std::string& text) {
  if (!fd_) TRY(OpenPipe());
  while (!text.empty()) {
    const ssize_t count = write(fd_.get(), text.data(), text.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0 && errno == EAGAIN) break;
    if (count < 0) return FailErrno("cannot write {}", path_);
    size_ += count;
    text.erase(0, count);
  }
  return {};
}

bool AuditFile::AwaitRoom(const Deadline& deadline) const {
  pollfd wanted{.fd = fd_.get(), .events = POLLOUT};
  return !deadline.passed() && poll(&wanted, 1, static_cast<int>(deadline.left().count())) > 0;
}

void AuditFile::Sync() const {
  if (!capacity_) fdatasync(fd_.get());
}

Result<std::string> AuditFile::Drain(uint64_t offset) {
  if (offset > size_) return Fail(Error::kInvalid, "the offset is past the end of the spool, {}", size_);
  TRY_ASSIGN(std::string lines, ReadAt(offset, std::min<uint64_t>(size_ - offset, kMaxDrainBytes)));
  if (lines.starts_with('\0')) return Fail(Error::kConflict, "the records at that offset have been freed");
  if (!lines.empty() && !lines.starts_with(kRecordStart))
    return Fail(Error::kInvalid, "no record begins at that offset");
  lines.resize(lines.rfind('\n') + 1);
  // The last record stays, for the chain to go on from after a restart.
  if (offset > drained_ && offset > kMaxDrainBytes) {
    fallocate(fd_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
              static_cast<off_t>(offset - kMaxDrainBytes));
  }
  drained_ = std::max(drained_, offset);
  return lines;
}

}  // namespace nimbus::egress
