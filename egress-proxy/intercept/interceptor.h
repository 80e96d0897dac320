#pragma once

#include <memory>
#include <optional>

#include "egress-proxy/intercept/authority.h"

namespace nimbus::egress {

// Ends TLS from clients, with certificates from the sandbox's CA.
class Interceptor {
 public:
  explicit Interceptor(Authority& authority) : authority_(authority) {}

  // The leaf is for the client's SNI, or else for `dialled`, which must outlive the stream.
  std::unique_ptr<TlsStream> Accept(Loop& loop, std::unique_ptr<Stream> client, const HostName& dialled);

  // For the admin listener. Only this presents kProxyAdminHost.
  std::unique_ptr<TlsStream> AcceptAdmin(Loop& loop, std::unique_ptr<Stream> client);

  // Once the handshake is done.
  static std::optional<HostName> ServerName(const TlsStream& stream);

 private:
  SSL_CTX* context();

  Authority& authority_;
  Openssl<SSL_CTX> context_;
};

}  // namespace nimbus::egress
