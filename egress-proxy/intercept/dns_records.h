// The few kinds of DNS record that the proxy fetches for a workload.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace nimbus::egress {

inline constexpr uint16_t kDnsPort = 53;

enum class RecordType : uint16_t { kTxt = 16, kSrv = 33 };

constexpr std::string_view NameOf(RecordType type) { return type == RecordType::kTxt ? "TXT" : "SRV"; }

enum class DnsCode : char {
  kNoError = 0,
  kFormatError = 1,
  kServerFailure = 2,
  kNoSuchName = 3,
  kNotImplemented = 4
};

struct DnsAnswer {
  DnsCode code = DnsCode::kNoError;
  std::vector<std::string> records;  // The data of each, with no name compressed.

  static DnsAnswer Failed() { return {DnsCode::kServerFailure}; }
};

}  // namespace nimbus::egress
