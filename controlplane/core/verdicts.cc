#include "controlplane/core/verdicts.h"

#include "controlplane/decisions/health.h"

namespace nimbus {

bool FellSilent(const Error& error) {
  return error.kind == Error::kUnavailable || error.kind == Error::kTimeout;
}

Termination JudgeFailedStart(const Error& error, const std::optional<Termination>& confirmed) {
  if (!confirmed)
    return {FellSilent(error) ? termination::kInterrupted : termination::kStartFailed, error.message};
  const bool overran =
      confirmed->reason == termination::kOutOfMemory || confirmed->reason == termination::kOutOfDisk;
  return overran ? Termination{termination::kStartFailed, confirmed->message} : *confirmed;
}

bool FailedToStart(const Termination& why) {
  return why.reason == termination::kStartFailed || why.reason == termination::kProviderFailed;
}

bool IsAbandoned(const SandboxRecord& record, WallTime now) {
  const bool needs_lease =
      record.state == api::State::kProvisioning || record.state == api::State::kTerminating;
  return needs_lease && record.lease.until + kLease <= now;
}

bool WasTaken(const Termination& why) {
  return why.reason == termination::kLost || why.reason == termination::kEvicted;
}

}  // namespace nimbus
