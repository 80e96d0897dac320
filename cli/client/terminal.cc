#include "cli/client/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

namespace nimbus {

TerminalMode::TerminalMode(Kind kind) {
  termios mode{};
  if (tcgetattr(STDIN_FILENO, &mode) != 0) return;
  before_ = mode;
  if (kind == kRaw) cfmakeraw(&mode);
  mode.c_lflag &= ~ECHO;
  tcsetattr(STDIN_FILENO, TCSANOW, &mode);
}

TerminalMode::~TerminalMode() {
  if (before_) tcsetattr(STDIN_FILENO, TCSANOW, &*before_);
}

daemon::TerminalSize CurrentTerminalSize() {
  winsize size{};
  if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0) return {};
  return {size.ws_col, size.ws_row};
}

}  // namespace nimbus
