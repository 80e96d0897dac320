// Each command and service runs under a keeper: a small fork of sandboxd that adopts the orphans of that one
// tree. So whatever the program does, even setsid and a double fork, all its processes descend from the
// keeper.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "sandboxd/system/users.h"

namespace nimbus::sandboxd {

struct Program {
  std::vector<std::string> arguments;
  std::vector<std::string> variables;  // NAME=value
  std::string working_dir = "/";
  User user;
  std::function<Result<>()> function;  // If set, runs in the new process in place of `arguments`.
};

struct StandardStreams {
  std::array<int, 3> fds;
  bool terminal = false;  // Makes the first the controlling terminal.
};

// What a keeper writes to its pipe, each in one piece.
struct KeeperReport {
  enum class Type { kFailed, kStarted, kEnded, kEmpty };

  Type type;
  int value = 0;  // The Error::Kind, the pid, or the wait status.
  uint64_t peak_memory_bytes = 0;
  std::array<char, 1024> text{};  // The error, or the name of a process that SIGKILL ended.
};

// Forks a keeper, which starts `program`. Returns the keeper's pid.
Result<int> StartKeeper(const Program& program, const StandardStreams& streams, int report_fd);

}  // namespace nimbus::sandboxd
