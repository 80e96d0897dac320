#pragma once

#include <string>

#include "controlplane/providers/engine/call.h"

namespace nimbus::docker {

// The Engine API, on a Unix socket.
class Client {
 public:
  // Without a `socket`: DOCKER_HOST, the current context, or the usual one.
  static Result<Client> Find(const std::string& socket, Duration timeout);

  // The body of a good response.
  Result<std::string> Call(engine::Request request) const;

  const std::string& socket() const { return socket_; }

 private:
  std::string socket_;
  http::Client http_;
  Duration timeout_{};
};

// The X-Registry-Auth header for the registry of `repository`, from what `docker login` has stored.
std::string RegistryAuth(const std::string& repository);

}  // namespace nimbus::docker
