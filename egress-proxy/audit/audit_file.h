// The file behind the audit log, and the room in it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/base/clock.h"
#include "common/base/result.h"
#include "common/io/fd.h"

namespace nimbus::egress {

class AuditFile {
 public:
  static constexpr size_t kMaxDrainBytes = 1 << 20;  // Above the longest record.

  // With a `capacity` it is a spool, which holds at most that many undrained bytes.
  static Result<AuditFile> Open(const std::string& path, std::optional<uint64_t> capacity);

  // The last whole line, or nothing in a new log. Cuts off a record that a crash left half written.
  Result<std::string> RecoverLastLine();

  // Makes sure that `bytes` more can be written, by allocating disk space where the file system can.
  Result<> MakeRoom(uint64_t bytes);

  // Removes from `text` what has been written. A pipe takes only what it has room for.
  Result<> Append(std::string& text);
  // Whether a pipe has room again before `deadline`.
  bool AwaitRoom(const Deadline& deadline) const;
  void Sync() const;

  // Frees the bytes before `offset`, and returns whole lines from there.
  Result<std::string> Drain(uint64_t offset);

 private:
  Result<> OpenPipe();
  Result<std::string> ReadAt(uint64_t offset, size_t size) const;

  std::string path_;
  Fd fd_;
  bool regular_ = false;
  std::optional<uint64_t> capacity_;
  uint64_t size_ = 0;
  uint64_t allocated_ = 0;
  uint64_t drained_ = 0;
};

}  // namespace nimbus::egress
