// Works out where a request is going from all that the client has said about it. Pure.
#pragma once

#include <optional>

#include "common/http/message.h"
#include "proto/audit/reason.h"
#include "proto/policy/host.h"

namespace nimbus::egress {

// What a connection said before its first request. All empty on a plain proxy connection.
struct Route {
  std::optional<HostName> dialled;  // The CONNECT target, or the name or address that was dialled.
  uint16_t port = 0;
  std::optional<HostName> sni;
  bool tls = false;
};

struct Destination {
  HostName host;
  uint16_t port;
  bool tls;
  std::optional<HostName> contradiction;  // Another host that the client named too.
};

// For a connection that is not HTTP. The route must have been dialled.
Destination Locate(const Route& route);

// Fails if a host is malformed or none is named.
Result<Destination> Locate(const Route& route, const http::RequestHead& head);

// "host:port", as in CONNECT.
Result<Route> ParseConnectTarget(std::string_view target);

Refusal Mismatch(const Destination& destination);

}  // namespace nimbus::egress
