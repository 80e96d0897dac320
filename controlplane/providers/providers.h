#pragma once

#include <memory>
#include <string>
#include <vector>

#include "controlplane/providers/provider.h"
#include "proto/proxy/network_flags.h"

namespace nimbus {

// What the operator decides.
struct ProviderOptions {
  std::string spec = "local";  // KIND[:TARGET][,SETTING=VALUE]...
  std::string data_dir;
  NetworkFlags network;
  std::vector<std::string> image_dirs;  // Where oci: images may be.
  bool ends_with_process = false;       // Sandboxes end when this process does, however it ends.
  // Tells our sandboxes from those of others who use the engine. Any text, the same for all replicas.
  std::string owner;
};

// Succeeds also while the engine is away.
Result<std::unique_ptr<Provider>> MakeProvider(const ProviderOptions& options);

}  // namespace nimbus
