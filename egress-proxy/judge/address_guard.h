// Decides which addresses may be dialled. Pure.
#pragma once

#include <vector>

#include "common/base/address.h"
#include "egress-proxy/judge/reason.h"
#include "proto/policy/host.h"

namespace nimbus::egress {

// Whether it is an ordinary address on the internet. An IPv4 address inside an IPv6 one is judged too.
[[nodiscard]] bool IsPublic(const IpAddress& address);

struct AddressGuard {
  std::vector<Cidr> allow_private;
  std::vector<Cidr> assume_public;
  // This machine's own. Even a public one leads behind the firewall, as loopback does.
  std::vector<IpAddress> own;

  // `trusted`: the host is in allowedHosts.
  [[nodiscard]] bool MayDial(const IpAddress& address, bool trusted) const;
};

// It does not give the address, which would let a workload map the operator's network.
Refusal RefusePrivate(const HostName& host);

}  // namespace nimbus::egress
