// Which provider gets the next create. No I/O, no clock and no randomness; times count up from any moment.
#pragma once

#include <bitset>
#include <optional>
#include <string_view>
#include <vector>

#include "common/base/clock.h"
#include "common/base/result.h"

namespace nimbus {

inline constexpr size_t kMaxProviders = 32;
using ProviderSet = std::bitset<kMaxProviders>;

// How long a create may wait for room under our own limits.
inline constexpr Duration kLongestRouteWait = std::chrono::minutes(1);
// Room comes back without anyone saying so.
inline constexpr Duration kRoutePoll{20};

// What the operator says of one provider.
struct RouteSettings {
  double weight = 1;  // Zero drains it.
  double creates_per_second = 50;
  int max_starting = 1024;
  Duration slow_after = std::chrono::seconds(10);
};

enum class Outcome {
  kSuccess,
  kFailure,
  kAmbiguous,  // No answer came.
  kBlameless,  // Cancelled, over a rate limit of ours, or the namespace's fault.
};
std::string_view Name(Outcome outcome);

// Of an error from Provider::Create.
Outcome Blame(Error::Kind kind);
constexpr bool FailsOver(Error::Kind kind) { return kind != Error::kInvalid; }

enum class Breaker { kClosed, kOpen, kHalfOpen };
std::string_view Name(Breaker breaker);

class Router {
 public:
  // A refill leaves part of every limit to claims, and is never sent through an open breaker.
  enum class Purpose { kClaim, kRefill };

  struct Ticket {
    size_t provider = 0;
    Duration began{};
  };

  struct Choice {
    std::optional<Ticket> ticket;
    bool full = false;  // There is a provider, and it is at one of our limits: ask again shortly.
  };

  struct Standing {
    double weight = 0;
    Breaker breaker = Breaker::kClosed;
    int starting = 0;
  };

  explicit Router(const std::vector<RouteSettings>& providers);

  // Every ticket must be reported, once. A `shunned` provider is chosen only if no other can take it now.
  Choice Choose(Purpose purpose, ProviderSet excluded, Duration now, ProviderSet shunned = {});
  void Report(const Ticket& ticket, Outcome outcome, Duration now);
  // The provider has lost or evicted a sandbox that it had made.
  void ReportLoss(size_t provider, Duration now);

  Standing Describe(size_t provider, Duration now) const;

 private:
  struct Route {
    double Score(Duration now) const;
    void Learn(double result, Duration now);
    // The share of its configured weight that it deserves.
    double Merit(Duration now) const;
    double Tokens(Duration now) const;
    bool HasRoom(Purpose purpose, Duration now) const;
    Breaker BreakerAt(Duration now) const;

    RouteSettings settings;
    double score = 1;  // A moving average of recent results, from 0 to 1.
    Duration scored_at{};
    double spent_tokens = 0;
    Duration spent_at{};
    int starting = 0;
    Duration starting_since{};  // Summed over the creates under way.
    int failures = 0;           // Confirmed, and in a row.
    Duration cool_off{};        // Zero while the breaker is closed.
    Duration opened_at{};
    Duration probe_at{};
    double credit = 0;
  };

  ProviderSet Usable(Purpose purpose, ProviderSet excluded, Duration now) const;

  std::vector<Route> routes_;
};

}  // namespace nimbus
