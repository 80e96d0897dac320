// Host names, and the one matcher that serves every host list.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "common/base/address.h"
#include "common/base/result.h"

namespace nimbus {

// A name or an address in normal form: lower case, IDNA, no trailing dot, no brackets.
class HostName {
 public:
  // Refuses what resolvers disagree on, such as 0x7f.1 and 2130706433.
  static Result<HostName> Parse(std::string_view text);
  explicit HostName(const IpAddress& address) : text_(address.ToString()), address_(address) {}

  const std::string& text() const { return text_; }
  const std::optional<IpAddress>& address() const { return address_; }

  // As it stands in a URL: an IPv6 address has brackets.
  std::string Bracketed() const;

  bool operator==(const HostName& other) const { return text_ == other.text_; }

 private:
  explicit HostName(std::string name) : text_(std::move(name)) {}

  std::string text_;
  std::optional<IpAddress> address_;
};

// "example.com", "example.com:8443" or "*.example.com".
struct HostPattern {
  HostName host;
  bool wildcard = false;  // Every name below `host`, and not `host` itself.
  uint16_t port = 0;      // Zero for any.

  static Result<HostPattern> Parse(std::string_view text);
  std::string ToString() const;
};

// A look-up takes time by the labels of the name, however many patterns there are.
class HostSet {
 public:
  void Add(HostPattern pattern);

  const std::vector<HostPattern>& patterns() const { return patterns_; }
  bool empty() const { return patterns_.empty(); }
  std::vector<std::string> ToStrings() const;

  // Whether that very pattern is among them.
  bool Contains(const HostPattern& pattern) const;

  // Calls `visit` with the index of each matching pattern, most specific first, until it returns true.
  bool AnyMatch(const HostName& host, uint16_t port, const std::function<bool(size_t)>& visit) const;

  // The index of the most specific match.
  std::optional<size_t> Find(const HostName& host, uint16_t port) const;

 private:
  struct Hash {
    using is_transparent = void;
    size_t operator()(std::string_view text) const { return std::hash<std::string_view>()(text); }
  };
  using Index = std::unordered_map<std::string, std::vector<uint32_t>, Hash, std::equal_to<>>;

  std::vector<HostPattern> patterns_;
  Index exact_;
  Index wildcards_;
};

}  // namespace nimbus
