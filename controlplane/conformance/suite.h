// One black-box suite for every provider. It calls nothing but the provider and origins of its own.
#pragma once

#include <string>
#include <vector>

#include "controlplane/providers/providers.h"

namespace nimbus::conformance {

struct Finding {
  std::string area;
  std::string claim;
  bool security = false;
  std::string failure;  // Empty if it passed.
};
using Report = std::vector<Finding>;

// An error means that no check could run, since no sandbox would start.
Result<Report> RunSuite(const ProviderOptions& options, const Progress& progress);

// Why a provider with these findings must not be used; empty if it may be.
std::string Objection(const Report& report);

// Fails if the provider has another runtime than the usual one, and the suite objects. Such a runtime may
// take the sandbox's traffic past the capture rules, as gVisor's own network stack does.
Result<> CheckRuntime(const ProviderOptions& options, const Progress& progress);

std::string EncodeReport(const Report& report);

}  // namespace nimbus::conformance
