// The decisions of supervision. Nothing here does I/O or reads a clock.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/daemon/daemon.h"

namespace nimbus::sandboxd {

// Whether and when a service that has ended starts again.
class RestartPolicy {
 public:
  static constexpr Duration kStableAfter = std::chrono::seconds(10);
  static constexpr int kCrashLoopAfter = 5;

  explicit RestartPolicy(ServiceSpec::Restart mode) : mode_(mode) {}

  // The delay, or nothing if it stays down.
  std::optional<Duration> OnExit(bool failed, Duration ran_for);

  int quick_exits() const { return quick_exits_; }
  bool crash_looping() const { return quick_exits_ >= kCrashLoopAfter; }

 private:
  ServiceSpec::Restart mode_;
  int quick_exits_ = 0;
};

// Turns the probes of one run of a service into verdicts. Times count from the start of that run.
class HealthJudge {
 public:
  enum class Verdict { kUnchanged, kHealthy, kUnhealthy };

  explicit HealthJudge(const HealthCheck& check)
      : interval_(check.interval), start_period_(check.start_period), threshold_(check.failure_threshold) {}

  Verdict OnProbe(bool passed, Duration time);

  // Until the first pass, probes come faster than `interval`, so that nobody waits long for a ready sandbox.
  Duration NextDelay(Duration time) const;

 private:
  Duration interval_;
  Duration start_period_;
  int threshold_;
  bool has_passed_ = false;
  int failures_ = 0;
  std::optional<Duration> last_counted_;
};

// For polling something that should happen soon: an eighth of the time waited so far, within bounds.
Duration PollDelay(Duration waited);

// What one service, or the health check, means for the workload.
struct Condition {
  enum class Level { kFine, kPending, kBroken };

  Level level = Level::kFine;
  std::string why;
};

// Sets `state` and `message` by the first of the worst conditions.
daemon::Status Assess(const std::vector<Condition>& conditions, bool was_ready);

// The last whole lines of a log, indented and safe to print.
std::string LastLines(std::string_view tail, size_t count);

}  // namespace nimbus::sandboxd
