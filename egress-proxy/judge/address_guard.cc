#include "egress-proxy/judge/address_guard.h"

#include <algorithm>

namespace nimbus::egress {
namespace {

std::vector<Cidr> Ranges(std::initializer_list<std::string_view> texts) {
  std::vector<Cidr> ranges;
  for (const std::string_view text : texts) ranges.push_back(*Cidr::Parse(text));
  return ranges;
}

bool InAny(const std::vector<Cidr>& ranges, const IpAddress& address) {
  return std::ranges::any_of(ranges, [&](const Cidr& range) { return range.Contains(address); });
}

// Where a NAT64 gateway would send it.
IpAddress Translated(const IpAddress& address) {
  static const Cidr nat64 = *Cidr::Parse("64:ff9b::/96");
  return nat64.Contains(address) ? IpAddress::FromV4(address.v4()) : address;
}

}  // namespace

bool IsPublic(const IpAddress& address) {
  // IANA's special-purpose registries, multicast, Azure's host agent at 168.63.129.16, and the Services of
  // a GKE cluster at 34.118.224.0/20.
  static const std::vector<Cidr> special =
      Ranges({"0.0.0.0/8",      "10.0.0.0/8",     "34.118.224.0/20", "100.64.0.0/10",   "127.0.0.0/8",
              "168.63.129.16",  "169.254.0.0/16", "172.16.0.0/12",   "192.0.0.0/24",    "192.0.2.0/24",
              "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15",   "198.51.100.0/24", "203.0.113.0/24",
              "224.0.0.0/3",    "2001::/23",      "2001:db8::/32",   "2002::/16",       "3fff::/20"});
  static const Cidr global = *Cidr::Parse("2000::/3");
  const IpAddress target = Translated(address);
  return (target.is_v4() || global.Contains(target)) && !InAny(special, target);
}

bool AddressGuard::MayDial(const IpAddress& address, bool trusted) const {
  const IpAddress target = Translated(address);
  if (InAny(assume_private, address) || InAny(assume_private, target)) return false;
  return (IsPublic(address) && std::ranges::find(own, target) == own.end()) ||
         InAny(assume_public, address) || (trusted && InAny(allow_private, address));
}

bool IsDenied(const HostSet& denied_hosts, const IpAddress& address, uint16_t port) {
  return denied_hosts.Find(HostName(address), port) || denied_hosts.Find(HostName(Translated(address)), port);
}

Refusal RefuseDenied(const HostName& host, const IpAddress& address) {
  return {.reason = Reason::kDeniedHost,
          .text = fmt::format("{} is at an address that egress.deniedHosts refuses. Nothing overrides it.",
                              host.text()),
          .address = address.ToString()};
}

Refusal RefusePrivate(const HostName& host) {
  return {Reason::kPrivateAddress,
          fmt::format(
              "{} is not at a public address. To reach it, the host must be in allowedHosts and the operator "
              "must pass its range to --allow-private.",
              host.text())};
}

}  // namespace nimbus::egress
