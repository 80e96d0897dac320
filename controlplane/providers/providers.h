#pragma once

#include <memory>

#include "controlplane/providers/provider.h"
#include "controlplane/providers/provider_spec.h"

namespace nimbus {

// Succeeds also while the engine is away.
Result<std::unique_ptr<Provider>> MakeProvider(const ProviderOptions& options);

}  // namespace nimbus
