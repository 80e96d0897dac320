// Tells people, and agents, why a request was decided as it was and what would permit it. Pure.
#pragma once

#include "egress-proxy/judge/judge.h"

namespace nimbus::egress {

// The line of policy behind a decision, or the one that would permit the request.
std::string Explain(const Policy& policy, const RequestFacts& request, const Decision& decision);

// For a read whose charge is more than is left. It says what can still be read.
Refusal RefuseLeak(const Policy& policy, uint64_t bits, uint64_t bits_left, uint64_t bits_for_link);

// A policy of one rule or grant, which permits a write that was refused for `reason` and as little else as an
// entry can. Nothing if every entry would permit far more.
std::optional<Policy> NarrowestEntry(const RequestFacts& request, Reason reason);

}  // namespace nimbus::egress
