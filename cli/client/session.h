#pragma once

#include <optional>
#include <string>

#include "controlplane/sandbox/daemon_client.h"
#include "proto/daemon/daemon_process.h"

namespace nimbus {

struct CommandRequest {
  daemon::StartRequest start;
  std::string user;  // Empty for the image's.
  std::optional<Duration> timeout;
};

// Runs a command in a sandbox as if it ran here: it gets this process's stdin and signals, and its output
// goes to stdout and stderr. A command that cannot be started ends with 126 or 127, as in a shell.
Result<daemon::Exit> RunCommand(const DaemonClient& daemon, CommandRequest request);

}  // namespace nimbus
