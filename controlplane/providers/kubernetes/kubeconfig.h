#pragma once

#include <string>

#include "common/base/crypto.h"
#include "controlplane/providers/process.h"

namespace nimbus::kubernetes {

struct Credentials {
  Secret token;
  std::string certificate_pem;
  Secret key_pem;
};

// How to reach a cluster, and as whom.
struct Access {
  // From `kubeconfig`; if that is empty, as kubectl does: KUBECONFIG, ~/.kube/config, or this pod's account.
  static Result<Access> Find(const std::string& kubeconfig);

  // Reads the token file or runs the plugin, where there is one.
  Result<Credentials> LogIn() const;

  std::string host;
  uint16_t port = 443;
  std::string path_prefix;
  std::string certified_name;
  std::string ca_pem;  // Empty for the system's roots.
  std::string name_space;

  Credentials fixed;
  std::string token_file;
  CommandLine plugin;
  Variables plugin_env;
};

}  // namespace nimbus::kubernetes
