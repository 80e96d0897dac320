// The proxy's DNS forwards nothing, so a name can't carry data out. It answers each name with a made-up
// address, which tells the transparent listener what was dialled. No I/O.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "common/base/lru.h"
#include "egress-proxy/limits.h"
#include "proto/policy/host.h"

namespace nimbus::egress {

// Addresses in 198.19.0.0/16. A name's address follows from its hash where that is free, so an answer that
// a client kept across a restart of the proxy is unlikely to stand for another name.
class SyntheticNames {
 public:
  IpAddress Assign(const HostName& name);
  std::optional<HostName> NameAt(const IpAddress& address);

 private:
  Lru<uint32_t> addresses_{kCachedNames};
  std::unordered_map<uint32_t, std::string> names_;
};

// The response to an untrusted message, or nothing if it deserves none.
std::string AnswerDns(std::string_view query, SyntheticNames& names);

}  // namespace nimbus::egress
