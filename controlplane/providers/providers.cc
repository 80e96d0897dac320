#include "controlplane/providers/providers.h"

#include "controlplane/providers/docker/provider.h"
#include "controlplane/providers/kubernetes/provider.h"
#include "controlplane/providers/local/provider.h"

namespace nimbus {

Result<std::unique_ptr<Provider>> MakeProvider(const ProviderOptions& options) {
  TRY_ASSIGN(const ProviderSpec spec, ProviderSpec::Parse(options.spec));
  TRY(LoadNetworkSettings(options.network));
  if (spec.kind == "local") return local::MakeProvider(options, spec);
  const auto make = spec.kind == "docker" ? docker::MakeProvider : kubernetes::MakeProvider;
  return Within(fmt::format("cannot use the {} provider", spec.kind), make(options, spec));
}

}  // namespace nimbus
