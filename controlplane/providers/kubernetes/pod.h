// The pod of a sandbox, as the API server takes and reports it. No I/O.
#pragma once

#include <optional>
#include <string>

#include "controlplane/providers/sidecar/protocol.h"

namespace nimbus::kubernetes {

inline std::string PodName(const std::string& id) { return "nimbus-" + id; }

std::string Pod(const SandboxPlan& plan, const sidecar::Setup& setup, const std::string& sidecar_image,
                const std::string& runtime_class);

struct PodState {
  std::optional<IpAddress> address;
  // As the init container left it, before any of the user's image ran.
  std::optional<ProxyIdentity> identity;
  std::optional<Termination> ended;  // Also if it cannot start.
  std::string unschedulable;         // The scheduler's reason.
};
PodState ReadPod(const Node& pod);

}  // namespace nimbus::kubernetes
