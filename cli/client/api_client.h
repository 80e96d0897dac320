#pragma once

#include <string>

#include "cli/client/transfer.h"
#include "controlplane/sandbox/daemon_client.h"
#include "proto/api/api.h"

namespace nimbus {

// NAMESPACE/KEY
struct SandboxName {
  std::string name_space;
  std::string key;

  static Result<SandboxName> Parse(std::string_view text);
  std::string Path() const;
};

std::string NamespacePath(std::string_view name);

// Blocking calls to a control plane.
class ApiClient {
 public:
  // From NIMBUS_URL and NIMBUS_API_KEY.
  static Result<ApiClient> FromEnvironment();

  // Gives the response's body. `on_progress` hears what a long call is doing.
  Result<std::string> Call(std::string method, std::string target, const std::string& json = "",
                           const std::function<void(const std::string&)>& on_progress = {}) const;

  Result<api::Sandbox> Get(const SandboxName& name) const;

  // The sandbox's sandboxd, through the gateway. Fails if the sandbox is not running.
  Result<DaemonClient> Connect(const SandboxName& name) const;

  const http::Client& http() const { return http_; }
  http::RequestHead Head(std::string method, std::string target) const;

 private:
  http::Client http_;
  Secret key_;
};

inline constexpr char kDefaultListen[] = "127.0.0.1:7070";

}  // namespace nimbus
