// Judges a request that a person describes, with the code that judges real ones.
#pragma once

#include <string>
#include <string_view>

#include "proto/policy/policy.h"

namespace nimbus::egress {

struct CheckResult {
  bool allowed = false;
  std::string reason;
  std::string explanation;
  std::string entry;  // Of the policy, such as "allowedHosts[2]". Empty if no entry decided.
};

// `url` is http, https, ws or wss, or tcp for another protocol. No name is looked up, so only localhost or a
// literal address can be found private.
Result<CheckResult> CheckRequest(const Policy& policy, std::string_view method, std::string_view url,
                                 bool has_body);

}  // namespace nimbus::egress
