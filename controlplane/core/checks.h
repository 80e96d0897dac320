// What the monitor's workers do to look after sandboxes. Calls block.
#pragma once

#include <string>

#include "controlplane/core/plane.h"

namespace nimbus {

// For one entry of the check queue: a sandbox's health, events and logs, or its proxy's policy and audit log.
// `record` is null if the sandbox has been forgotten.
Result<> RunCheck(Plane& plane, const std::string& entry, const SandboxRecord* record);

// Destroys what the provider has and the store does not hold there.
Result<> SweepOrphans(Plane& plane, const Fleet::Member& member);

}  // namespace nimbus
