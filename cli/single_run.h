#pragma once

#include <string>

#include "cli/client/session.h"
#include "controlplane/providers/providers.h"
#include "controlplane/sandbox/link.h"

namespace nimbus {

struct SingleRun {
  ProviderOptions provider;
  Namespace spec;
  Secrets secrets;
  std::string audit_log;  // Empty for none. The key that verifies it goes beside it, with ".pub" added.
  std::string workspace;  // A folder to start with, or empty.
  std::string patch;      // Where its changes go, or empty.
  CommandRequest command;
  Progress progress;
  std::function<void(const std::string&)> warn;
};

// One sandbox for one command, with no server and no store. Nothing of it is left afterwards.
Result<daemon::Exit> RunOnce(const SingleRun& run);

}  // namespace nimbus
