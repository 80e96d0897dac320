// Judges recorded requests again, under another policy. Pure.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "egress-proxy/analysis/check.h"
#include "egress-proxy/analysis/record.h"
#include "egress-proxy/judge/read_budget.h"

namespace nimbus::egress {

class Replayer {
 public:
  explicit Replayer(const Policy& policy) : policy_(policy), links_(KnownFromStart(policy)) {}

  // The reason that the policy would have given, if it is not the recorded one. Takes every record in order.
  std::optional<Reason> Take(const Record& record);

 private:
  bool LacksOwnCredential(const Record& record, const RequestFacts& facts, Reason now) const;
  uint64_t ChargeOf(const Record& record, const HostName& host) const;

  const Policy& policy_;
  KnownTexts links_;
  std::map<std::string, uint64_t> leak_bits_;  // What each sandbox has spent.
  std::map<std::string, ReadBudget> budgets_;  // Of the sandboxes whose logs are open.
};

}  // namespace nimbus::egress
