#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/base/address.h"

namespace nimbus::conformance {

// The suite's own servers, on a thread of their own. They record all that arrives. HTTP and HTTPS answer with
// the request's Authorization header; TCP and UDP answer "arrived".
class Origins {
 public:
  struct Ports {
    uint16_t http = 0;
    uint16_t https = 0;
    uint16_t tcp = 0;  // These two also on IPv6, where the machine has it.
    uint16_t udp = 0;
  };

  static Result<std::unique_ptr<Origins>> Start(const IpAddress& address);
  virtual ~Origins() = default;

  virtual Ports ports() const = 0;
  virtual std::string ca_pem() const = 0;
  virtual bool Saw(std::string_view text) const = 0;
};

// This machine's addresses as a sandbox at `peer` would reach them.
struct OwnAddresses {
  IpAddress v4;
  std::string v6;  // On the same interface. Empty if it has none.
};
OwnAddresses AddressesFacing(const SocketAddress& peer);

}  // namespace nimbus::conformance
