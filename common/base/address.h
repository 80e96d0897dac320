// Network addresses as values. Nothing here does I/O.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "common/base/result.h"

struct sockaddr;

namespace nimbus {

// IPv4 is held in its IPv6-mapped form, so ::ffff:10.0.0.1 and 10.0.0.1 are one address.
class IpAddress {
 public:
  // Only the standard forms: no octal, short or zoned ones, and no brackets.
  static std::optional<IpAddress> Parse(std::string_view text);
  static IpAddress FromV4(uint32_t number);
  static IpAddress FromBytes(const std::array<uint8_t, 16>& bytes);

  bool is_v4() const;
  uint32_t v4() const;  // The last four bytes.
  const std::array<uint8_t, 16>& bytes() const { return bytes_; }
  std::string ToString() const;

  bool operator==(const IpAddress&) const = default;

 private:
  std::array<uint8_t, 16> bytes_{};
};

class Cidr {
 public:
  // "10.0.0.0/8", "fc00::/7", or one address.
  static Result<Cidr> Parse(std::string_view text);

  bool Contains(const IpAddress& address) const;

  // The number of its first address. For IPv4 alone.
  uint32_t first_v4() const { return static_cast<uint64_t>(base_.v4()) >> host_bits() << host_bits(); }
  bool is_v4() const { return base_.is_v4() && host_bits() <= 32; }
  unsigned host_bits() const { return 128 - bits_; }

 private:
  IpAddress base_;
  unsigned bits_ = 0;
};

struct IpPort {
  IpAddress ip;
  uint16_t port = 0;

  static std::optional<IpPort> FromSockaddr(const sockaddr* address);
  std::string ToString() const;
  bool operator==(const IpPort&) const = default;
};

// The path may be longer than sockaddr_un allows.
struct UnixPath {
  std::string path;
};

using SocketAddress = std::variant<IpPort, UnixPath>;

// "127.0.0.1:80", "[::1]:80", "localhost:80" or "unix:PATH".
Result<SocketAddress> ParseSocketAddress(std::string_view text);
std::string ToString(const SocketAddress& address);

// Splits "host", "host:80", "[::1]" or "[::1]:80". The host is not checked, and loses its brackets.
struct HostAndPort {
  std::string_view host;
  std::optional<uint16_t> port;
};
std::optional<HostAndPort> SplitHostPort(std::string_view text);

}  // namespace nimbus
