// Decides which addresses may be dialled. Pure.
#pragma once

#include <vector>

#include "common/base/address.h"
#include "proto/audit/reason.h"
#include "proto/policy/host.h"

namespace nimbus::egress {

// Whether it is an ordinary address on the internet. An IPv4 address inside an IPv6 one is judged too.
[[nodiscard]] bool IsPublic(const IpAddress& address);

struct AddressGuard {
  std::vector<Cidr> allow_private;
  std::vector<Cidr> assume_public;
  // This machine's own. Even a public one leads behind the firewall, as loopback does.
  std::vector<IpAddress> own;
  std::vector<Cidr> assume_private;  // Nothing opens these.

  // `trusted`: the host is in allowedHosts.
  [[nodiscard]] bool MayDial(const IpAddress& address, bool trusted) const;
};

// Whether deniedHosts names the address, or the IPv4 address inside it.
[[nodiscard]] bool IsDenied(const HostSet& denied_hosts, const IpAddress& address, uint16_t port);

// Neither tells the workload the address, which would let it map the operator's network.
Refusal RefuseDenied(const HostName& host, const IpAddress& address);
Refusal RefusePrivate(const HostName& host);

}  // namespace nimbus::egress
