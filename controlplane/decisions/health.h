// What a health check means. No I/O and no clock.
#pragma once

#include "common/base/clock.h"

namespace nimbus {

inline constexpr Duration kCheckInterval = std::chrono::seconds(3);
inline constexpr int kFailuresUntilUnhealthy = 3;
// After this many dead warm sandboxes a claim starts cold, since the rest of the pool may be no better.
inline constexpr int kPoolAttempts = 2;
// Whoever starts or removes a sandbox keeps renewing its lease. Once that runs out, any replica takes over.
inline constexpr Duration kLease = std::chrono::seconds(6);
// How often each provider is searched for sandboxes that the store does not hold.
inline constexpr Duration kSweepInterval = std::chrono::minutes(1);

enum class Finding {
  kAnswered,
  kSilent,  // sandboxd did not answer, and the provider says that it runs or does not answer either.
  kEnded,   // The provider confirms it.
};

struct Health {
  enum Verdict { kHealthy, kUnhealthy, kRemove };

  Verdict verdict = kHealthy;
  int failures = 0;  // In a row.
};

// A claimed sandbox holds somebody's work, so silence never removes it. A warm one is cheaper to replace.
constexpr Health JudgeHealth(Finding finding, int earlier_failures, bool warm) {
  if (finding == Finding::kAnswered) return {};
  if (finding == Finding::kEnded) return {Health::kRemove, earlier_failures};
  if (earlier_failures + 1 < kFailuresUntilUnhealthy) return {Health::kHealthy, earlier_failures + 1};
  return {warm ? Health::kRemove : Health::kUnhealthy, kFailuresUntilUnhealthy};
}

}  // namespace nimbus
