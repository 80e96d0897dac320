#include "common/base/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>

#include "common/base/text.h"

namespace nimbus {
namespace {

constexpr uint8_t kMappedPrefix[12] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

}  // namespace

std::optional<IpAddress> IpAddress::Parse(std::string_view text) {
  char terminated[INET6_ADDRSTRLEN] = {};
  if (text.size() >= sizeof terminated || text.find('\0') != std::string_view::npos) return std::nullopt;
  text.copy(terminated, text.size());
  if (in_addr v4{}; inet_pton(AF_INET, terminated, &v4) == 1) return FromV4(ntohl(v4.s_addr));
  if (IpAddress v6; inet_pton(AF_INET6, terminated, v6.bytes_.data()) == 1) return v6;
  return std::nullopt;
}

IpAddress IpAddress::FromV4(uint32_t number) {
  IpAddress address;
  number = htonl(number);
  std::memcpy(address.bytes_.data(), kMappedPrefix, 12);
  std::memcpy(address.bytes_.data() + 12, &number, 4);
  return address;
}

IpAddress IpAddress::FromBytes(const std::array<uint8_t, 16>& bytes) {
  IpAddress address;
  address.bytes_ = bytes;
  return address;
}

bool IpAddress::is_v4() const { return std::memcmp(bytes_.data(), kMappedPrefix, 12) == 0; }

uint32_t IpAddress::v4() const {
  uint32_t number = 0;
  std::memcpy(&number, bytes_.data() + 12, 4);
  return ntohl(number);
}

std::string IpAddress::ToString() const {
  char text[INET6_ADDRSTRLEN];
  return inet_ntop(is_v4() ? AF_INET : AF_INET6, bytes_.data() + (is_v4() ? 12 : 0), text, sizeof text);
}

Result<Cidr> Cidr::Parse(std::string_view text) {
  const auto [address, length] = Cut(text, '/');
  const unsigned width = address.find(':') == std::string_view::npos ? 32 : 128;
  const auto base = IpAddress::Parse(address);
  const auto bits = address.size() == text.size() ? width : ParseInteger<unsigned>(length);
  if (!base || !bits || *bits > width) {
    return Fail(Error::kInvalid, "{} is not a range such as 10.0.0.0/8 or fd00::/8", Quoted(text));
  }
  Cidr range;
  range.base_ = *base;
  range.bits_ = *bits + 128 - width;
  return range;
}

bool Cidr::Contains(const IpAddress& address) const {
  // ::/0 is all of IPv6, and none of IPv4.
  if (address.is_v4() != base_.is_v4()) return false;
  const unsigned whole = bits_ / 8;
  if (std::memcmp(address.bytes().data(), base_.bytes().data(), whole) != 0) return false;
  return bits_ % 8 == 0 || (address.bytes()[whole] ^ base_.bytes()[whole]) >> (8 - bits_ % 8) == 0;
}

std::optional<IpPort> IpPort::FromSockaddr(const sockaddr* address) {
  if (address->sa_family == AF_INET) {
    const auto* v4 = reinterpret_cast<const sockaddr_in*>(address);
    return IpPort{IpAddress::FromV4(ntohl(v4->sin_addr.s_addr)), ntohs(v4->sin_port)};
  }
  if (address->sa_family != AF_INET6) return std::nullopt;
  const auto* v6 = reinterpret_cast<const sockaddr_in6*>(address);
  return IpPort{IpAddress::FromBytes(std::to_array(v6->sin6_addr.s6_addr)), ntohs(v6->sin6_port)};
}

std::string IpPort::ToString() const {
  return ip.is_v4() ? fmt::format("{}:{}", ip.ToString(), port) : fmt::format("[{}]:{}", ip.ToString(), port);
}

std::optional<HostAndPort> SplitHostPort(std::string_view text) {
  HostAndPort parts;
  if (text.starts_with('[')) {
    const size_t close = text.find(']');
    if (close == std::string_view::npos || text.find(':') > close) return std::nullopt;
    parts.host = text.substr(1, close - 1);
    text.remove_prefix(close + 1);
  } else {
    parts.host = Cut(text, ':').first;
    text.remove_prefix(parts.host.size());
  }
  if (text.empty()) return parts;
  if (text.front() == ':') parts.port = ParseInteger<uint16_t>(text.substr(1));
  return parts.port ? std::optional(parts) : std::nullopt;
}

Result<SocketAddress> ParseSocketAddress(std::string_view text) {
  if (text.starts_with("unix:")) return UnixPath{std::string(text.substr(5))};
  if (const auto parts = SplitHostPort(text); parts && parts->port) {
    const auto ip = IpAddress::Parse(parts->host == "localhost" ? "127.0.0.1" : parts->host);
    if (ip) return IpPort{*ip, *parts->port};
  }
  return Fail(Error::kInvalid, "{} is not an address and port such as 127.0.0.1:8080", Quoted(text));
}

std::string ToString(const SocketAddress& address) {
  if (const auto* local = std::get_if<UnixPath>(&address)) return "unix:" + local->path;
  return std::get<IpPort>(address).ToString();
}

}  // namespace nimbus
