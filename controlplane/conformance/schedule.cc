#include "controlplane/conformance/schedule.h"

#include "common/base/log.h"
#include "controlplane/conformance/suite.h"
#include "controlplane/providers/provider_spec.h"

namespace nimbus::conformance {
namespace {

constexpr Duration kRetryInterval = std::chrono::minutes(1);

ProviderOptions OptionsFor(const Fleet::Member& member, const std::string& data_dir) {
  return {.spec = member.spec, .data_dir = data_dir, .ends_with_process = true};
}

}  // namespace

Result<> AdmitRuntimes(Store& store, const std::vector<Fleet::Member>& members, const std::string& data_dir) {
  for (const Fleet::Member& member : members) {
    TRY_ASSIGN(const ProviderSpec spec, ProviderSpec::Parse(member.spec));
    if (spec.runtime.empty()) continue;
    const std::string setting = fmt::format("runtime {} on {}:{}", spec.runtime, spec.kind, spec.target);
    TRY_ASSIGN(const std::optional<std::string> admitted, store.Setting(setting));
    if (admitted) continue;
    log::Info("provider {}: checking the runtime {} before its first use", member.name, spec.runtime);
    TRY(Within("provider " + member.name, CheckRuntime(OptionsFor(member, data_dir), {})));
    TRY(store.Settle(setting, "passed"));
  }
  return {};
}

Schedule::Schedule(Fleet& fleet, std::string data_dir, std::optional<Duration> interval)
    : fleet_(fleet), data_dir_(std::move(data_dir)), interval_(interval) {
  for (size_t i = 0; i < fleet_.members().size(); ++i)
    threads_.emplace_back([this, i](const std::stop_token& stop) { Follow(i, stop); });
}

void Schedule::Follow(size_t index, const std::stop_token& stop) {
  const Fleet::Member& member = fleet_.members()[index];
  const auto barred = [&] { return !fleet_.FollowBars() || fleet_.Reports()[index].bar.has_value(); };
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  while (!stop.stop_requested() && (interval_ || barred())) {
    const Result<> checked = Check(member);
    if (!checked)
      log::Warning("provider {}: no verdict on its conformance: {}", member.name, checked.error().message);
    Duration pause = interval_.value_or(kRetryInterval);
    if (!checked || barred()) pause = std::min(pause, kRetryInterval);
    never.wait_for(lock, stop, pause, [] { return false; });
  }
}

Result<> Schedule::Check(const Fleet::Member& member) {
  TRY_ASSIGN(const Report report, RunSuite(OptionsFor(member, data_dir_), {}));
  size_t passed = 0;
  for (const Finding& finding : report) {
    if (finding.failure.empty()) {
      ++passed;
    } else {
      log::Warning("provider {}: the check \"{}\" failed: {}", member.name, finding.claim, finding.failure);
    }
  }
  const std::string objection = Objection(report);
  TRY(objection.empty() ? fleet_.Lift(member.name) : fleet_.Bar(member.name, objection));
  log::Info("provider {}: {} of {} conformance checks passed{}", member.name, passed, report.size(),
            objection.empty() ? "" : ", and it is barred");
  return {};
}

}  // namespace nimbus::conformance
