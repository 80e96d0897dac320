// The proxy's DNS forwards no message, so a name can't carry data out. It answers each name with a made-up
// address, which tells the transparent listener what was dialled. No I/O.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "common/base/lru.h"
#include "egress-proxy/intercept/dns_records.h"
#include "egress-proxy/limits.h"
#include "proto/policy/host.h"

namespace nimbus::egress {

// A name's address follows from its hash where that is free, so an answer that
// a client kept across a restart of the proxy is unlikely to stand for another name.
class SyntheticNames {
 public:
  // `range` is IPv4, and a /20 or wider. Its first 65,536 addresses at most are used.
  explicit SyntheticNames(const Cidr& range);

  IpAddress Assign(const HostName& name);
  std::optional<HostName> NameAt(const IpAddress& address);

 private:
  uint32_t first_;
  uint32_t last_offset_;
  Lru<uint32_t> addresses_;
  std::unordered_map<uint32_t, std::string> names_;
};

// The response to an untrusted message, or nothing if it deserves none.
std::string AnswerDns(std::string_view query, SyntheticNames& names);

struct RecordQuestion {
  HostName name;
  RecordType type;
};

// What an untrusted message asks for, if that is an SRV or TXT record. AnswerDns says that there is none.
std::optional<RecordQuestion> RecordQuestionIn(std::string_view query);

// The response to such a query. If it would be longer than `limit`, it tells the client to ask over TCP.
std::string AnswerWithRecords(std::string_view query, const DnsAnswer& answer, size_t limit);

}  // namespace nimbus::egress
