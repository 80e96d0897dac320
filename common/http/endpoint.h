// A server that Nimbus itself calls.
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

// One request that streams on the loop, on a connection of its own. A thread that may block uses Client.
std::unique_ptr<Call> Open(Loop& loop, const Endpoint& endpoint, RequestHead head,
                           ResponseReceiver& receiver);

}  // namespace nimbus::http
