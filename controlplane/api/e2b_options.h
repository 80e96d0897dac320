// The options of E2B's control API in Nimbus's terms. One that cannot be honoured is refused by name.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proto/api/api.h"
#include "proto/policy/policy.h"

namespace nimbus::e2b {

// `allow_internet_access`, and `allowOut` and `denyOut` of `network`.
struct Network {
  bool deny_all = false;
  HostSet allowed;
  HostSet denied;

  bool empty() const { return !deny_all && allowed.patterns().empty() && denied.patterns().empty(); }
};

struct CreateRequest {
  std::string name_space;
  api::Claim claim;
  Network network;
};

CreateRequest ReadCreateRequest(const Node& body);
Network ReadNetworkUpdate(const Node& body);
std::optional<Duration> ReadTimeout(const Node& body);

// A policy that permits no request which `policy` refuses.
Result<Policy> Narrow(Policy policy, const Network& network);

// The name of the E2B feature that `path` belongs to, if Nimbus lacks it.
std::optional<std::string_view> UnsupportedFeature(std::string_view path);

}  // namespace nimbus::e2b
