// Requests to Nimbus's own servers.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>

#include "common/base/address.h"
#include "common/http/exchange.h"
#include "common/io/loop.h"

namespace nimbus::http {

struct Endpoint {
  SocketAddress address;
  std::string host = "localhost";  // What the certificate must name, and the default for Host.
  std::shared_ptr<SSL_CTX> tls;    // Null for plain HTTP.
};

// One streamed request on a connection of its own.
std::unique_ptr<Call> Open(Loop& loop, const Endpoint& endpoint, RequestHead head,
                           ResponseReceiver& receiver);

struct Response {
  ResponseHead head;
  std::string body;
};

// One whole request. Blocks, on a loop of its own, so it suits worker threads and commands.
Result<Response> Fetch(const Endpoint& endpoint, RequestHead head, std::string_view body, Duration timeout,
                       size_t max_response_bytes);

}  // namespace nimbus::http
