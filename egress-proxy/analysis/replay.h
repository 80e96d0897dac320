// Judges recorded requests again, under another policy. Pure.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "egress-proxy/analysis/record.h"
#include "egress-proxy/judge/read_budget.h"

namespace nimbus::egress {

class Replayer {
 public:
  explicit Replayer(const Policy& policy) : policy_(policy) {}

  // The reason that the policy would have given, if it is not the recorded one. Takes every record in order.
  std::optional<Reason> Take(const Record& record);

 private:
  const Policy& policy_;
  std::map<std::string, ReadBudget> budgets_;  // Of the sandboxes whose logs are open.
};

}  // namespace nimbus::egress
