// The ways into a sandbox: to its sandboxd, and to the ports of its workload.
#pragma once

#include <optional>

#include "controlplane/api/preview.h"
#include "controlplane/core/plane.h"

namespace nimbus {

bool IsForSandbox(const http::RequestHead& head);

// Nothing for a request that is meant for the API.
std::optional<Admission> AdmitToSandbox(Plane& plane, const PreviewSite& site, const http::RequestHead& head);

}  // namespace nimbus
