// The figures of the sandbox's control group, on v1 or v2. It only reads, so the mount may be read-only.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "proto/daemon/daemon.h"

namespace nimbus::sandboxd {

class Cgroup {
 public:
  // The content of a file such as "memory.stat", if the group has it.
  using Source = std::function<std::optional<std::string>(const std::string& name)>;

  explicit Cgroup(Source source);

  // The root of what is mounted, through libcgroup. Without a mount, every figure is 0.
  static Cgroup Open();

  uint64_t oom_kills() const;
  uint64_t memory_limit() const;
  uint64_t memory_peak() const;
  // What the kernel cannot take back without killing: heaps, stacks and tmpfs.
  uint64_t unreclaimable_memory() const;
  uint64_t pids_limit() const;
  uint64_t pids_refused() const;

  // All that Stats has on CPU, memory and pids.
  daemon::Stats Read() const;

 private:
  std::string Text(const std::string& name) const;

  Source source_;
  bool memory_v2_;
};

}  // namespace nimbus::sandboxd
