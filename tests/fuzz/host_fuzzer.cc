// The input is a pattern, a space and a host.
#include "common/base/text.h"
#include "egress-proxy/judge/destination.h"
#include "proto/policy/host.h"
#include "tests/fuzz/fuzz.h"

namespace nimbus {

void Fuzz(std::string_view input) {
  const auto [pattern_text, host_text] = Cut(input, ' ');
  std::ignore = egress::ParseConnectTarget(pattern_text);
  const Result<HostPattern> pattern = HostPattern::Parse(pattern_text);
  const Result<HostName> host = HostName::Parse(host_text);
  if (host) Require(HostName::Parse(host->text()).value() == *host, "a host has one normal form");
  if (!pattern) return;
  Require(HostPattern::Parse(pattern->ToString())->ToString() == pattern->ToString(), "so has a pattern");
  if (!host) return;
  HostSet set;
  set.Add(*pattern);
  const bool named = pattern->wildcard
                         ? !host->address() && host->text().ends_with("." + pattern->host.text())
                         : *host == pattern->host;
  Require(set.Find(*host, 443).has_value() == (named && (pattern->port == 0 || pattern->port == 443)),
          "the index matches what a comparison of the texts does");
}

}  // namespace nimbus
