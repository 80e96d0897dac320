#pragma once

#include <sys/types.h>

#include "controlplane/providers/sidecar/capture.h"

namespace nimbus::local {

// Sets up the network namespace of process `pid`, which has no link to anywhere, so that its TCP and DNS
// arrive at these sockets, which a proxy outside it serves, and all else is refused.
Result<CaptureSockets> CaptureNetwork(pid_t pid);

}  // namespace nimbus::local
