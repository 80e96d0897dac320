#pragma once

#include <termios.h>

#include <optional>

#include "proto/daemon/daemon_process.h"

namespace nimbus {

// Changes the mode of the terminal on stdin, if there is one, until it is destroyed.
class TerminalMode {
 public:
  enum Kind { kRaw, kNoEcho };

  explicit TerminalMode(Kind kind);
  TerminalMode(const TerminalMode&) = delete;
  ~TerminalMode();

 private:
  std::optional<termios> before_;
};

daemon::TerminalSize CurrentTerminalSize();

}  // namespace nimbus
