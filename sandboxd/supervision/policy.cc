#include "sandboxd/supervision/policy.h"

#include <algorithm>

#include "common/base/text.h"

namespace nimbus::sandboxd {

std::optional<Duration> RestartPolicy::OnExit(bool failed, Duration ran_for) {
  constexpr Duration kFirstDelay{100};
  // Short, because an agent that has just mended its server is waiting for it.
  constexpr Duration kLongestDelay = std::chrono::seconds(10);
  if (mode_ == ServiceSpec::Restart::kNever || (mode_ == ServiceSpec::Restart::kOnFailure && !failed)) {
    return std::nullopt;
  }
  quick_exits_ = ran_for < kStableAfter ? quick_exits_ + 1 : 0;
  return std::min(kFirstDelay * (1 << std::clamp(quick_exits_ - 1, 0, 10)), kLongestDelay);
}

HealthJudge::Verdict HealthJudge::OnProbe(bool passed, Duration time) {
  if (passed) {
    has_passed_ = true;
    failures_ = 0;
    return Verdict::kHealthy;
  }
  if (!has_passed_) {
    const bool is_extra_probe = last_counted_ && time - *last_counted_ < interval_;
    if (time < start_period_ || is_extra_probe) return Verdict::kUnchanged;
    last_counted_ = time;
  }
  failures_ = std::min(failures_ + 1, threshold_);
  return failures_ == threshold_ ? Verdict::kUnhealthy : Verdict::kUnchanged;
}

Duration HealthJudge::NextDelay(Duration time) const {
  return has_passed_ || failures_ == threshold_ ? interval_ : std::min(interval_, PollDelay(time));
}

Duration PollDelay(Duration waited) { return std::clamp(waited / 8, Duration(5), Duration(500)); }

daemon::Status Assess(const std::vector<Condition>& conditions, bool was_ready) {
  using State = daemon::Status::State;
  const auto worst =
      std::max_element(conditions.begin(), conditions.end(),
                       [](const Condition& a, const Condition& b) { return a.level < b.level; });
  if (worst == conditions.end() || worst->level == Condition::Level::kFine) return {State::kReady};
  if (worst->level == Condition::Level::kPending) return {State::kStarting, worst->why};
  return {was_ready ? State::kUnhealthy : State::kFailed, worst->why};
}

std::string LastLines(std::string_view tail, size_t count) {
  const std::vector<std::string_view> lines = Split(Trim(tail), '\n');
  std::string text;
  for (size_t i = lines.size() - std::min(count, lines.size()); i < lines.size(); ++i) {
    text += "\n  " + Printable(lines[i]);
  }
  return text;
}

}  // namespace nimbus::sandboxd
