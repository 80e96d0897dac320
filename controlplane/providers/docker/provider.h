#pragma once

#include "controlplane/providers/provider.h"
#include "controlplane/providers/provider_spec.h"

namespace nimbus::docker {

// Runs each sandbox as two containers on a Docker engine of this machine. All its state is in the engine.
Result<std::unique_ptr<Provider>> MakeProvider(const ProviderOptions& options, const ProviderSpec& spec);

}  // namespace nimbus::docker
