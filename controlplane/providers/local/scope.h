// At each reload, systemd turns off the cgroup controllers that none of its units needs, and with them a
// sandbox's CPU limit. So where it runs the machine, each keeper gets a scope whose cgroups are its own.
#pragma once

#include <string>

#include "controlplane/providers/process.h"

namespace nimbus::local {

// What the keeper's command line must begin with. Empty without systemd.
CommandLine ScopeLauncher(const std::string& id);

// On cgroup v2 runc makes the sandbox's group beside its caller's. This moves the keeper one level down, so
// that both are within the scope. It does nothing where there is no such scope.
Result<> MakeRoomInScope(const std::string& id);

}  // namespace nimbus::local
