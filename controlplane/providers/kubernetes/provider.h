#pragma once

#include "controlplane/providers/provider.h"
#include "controlplane/providers/provider_spec.h"

namespace nimbus::kubernetes {

// Runs each sandbox as a pod. All its state is in the cluster, whose pod addresses must be reachable from
// here.
Result<std::unique_ptr<Provider>> MakeProvider(const ProviderOptions& options, const ProviderSpec& spec);

}  // namespace nimbus::kubernetes
