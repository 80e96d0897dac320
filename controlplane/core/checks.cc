#include "controlplane/core/checks.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "controlplane/core/verdicts.h"
#include "controlplane/decisions/health.h"

namespace nimbus {
namespace {

using api::State;

constexpr Duration kBusyDrainInterval = std::chrono::seconds(1);
constexpr Duration kQuietDrainInterval = std::chrono::seconds(10);

// The workload's own health keeps a sandbox in the pool. Once it is claimed that has no say, since agents
// break their dev servers all day.
Result<> Ask(const DaemonClient& daemon, bool warm) {
  if (Result<> answered = daemon.Ping(); !answered || !warm) return answered;
  TRY_ASSIGN(const daemon::Status status, daemon.Status());
  if (status.state == daemon::Status::State::kReady) return {};
  return Fail(Error::kUnavailable, "{}", status.message);
}

// Judges under the row's lock, so a warm sandbox leaves its pool before it is removed, and one that was
// claimed meanwhile is left alone.
Result<> Judge(Plane& plane, const SandboxRecord& record, Finding finding, const Termination& why) {
  bool changed = false;
  TRY_ASSIGN(const SandboxRecord now, plane.store.UpdateSandbox(record.id, [&](SandboxRecord& stored) {
    if (!stored.serving() || stored.warm() != record.warm()) return;
    const Health health = JudgeHealth(finding, stored.failed_checks, stored.warm());
    stored.failed_checks = health.failures;
    if (health.verdict == Health::kRemove) return BeginEnding(stored, why);
    const State state = health.verdict == Health::kHealthy ? State::kRunning : State::kUnhealthy;
    changed = std::exchange(stored.state, state) != state;
  }));
  if (changed) plane.recorder.Note(record.id, api::Name(now.state), why.message);
  return {};
}

Result<> CheckDaemon(Plane& plane, const SandboxRecord& record) {
  if (record.enforced_version < record.policy_version)
    plane.checks.Move(record.id + std::string(kProxyCheck), WallNow());
  const DaemonClient daemon = plane.Link(record).daemon;
  if (const Result<> answered = Ask(daemon, record.warm()); !answered) {
    if (const auto ended = plane.fleet.ConfirmedEnd(record))
      return Judge(plane, record, Finding::kEnded, *ended);
    return Judge(plane, record, Finding::kSilent, {termination::kRetired, answered.error().message});
  }
  if (record.failed_checks > 0)
    TRY(Judge(plane, record, Finding::kAnswered, {.message = "sandboxd answers again"}));
  if (record.warm()) return {};

  TRY_ASSIGN(const Namespaces::Shared revision, plane.namespaces.Get(record.revision_id));
  // A workload can make these fail at will, so a failure is no news for the operator.
  Result<> collected = plane.recorder.CollectEvents(record.id, daemon);
  for (const ServiceSpec& service : revision->spec.workload.services) {
    if (collected) collected = plane.recorder.CollectLog(record.id, daemon, service.name);
  }
  if (!collected) log::Debug("sandbox {}: {}", record.id, collected.error().message);
  return {};
}

Result<> CheckProxy(Plane& plane, const SandboxRecord& record, const std::string& entry) {
  const Result<bool> busy = [&]() -> Result<bool> {
    if (record.enforced_version < record.policy_version) TRY(plane.enforcer.Push(record));
    return plane.recorder.CollectAudit(record.id, plane.Link(record).proxy);
  }();
  if (busy) {
    plane.checks.Move(entry, WallNow() + (*busy ? kBusyDrainInterval : kQuietDrainInterval));
    return {};
  }
  // A proxy in a container of its own can die while sandboxd goes on answering.
  if (const auto ended = plane.fleet.ConfirmedEnd(record))
    return Judge(plane, record, Finding::kEnded, *ended);
  TRY_ASSIGN(const SandboxRecord now, plane.store.GetSandbox(record.id));
  return now.ending() ? Result<>() : Failure(busy.error());
}

}  // namespace

Result<> RunCheck(Plane& plane, const std::string& entry) {
  const Result<SandboxRecord> record = plane.store.GetSandbox(std::string(Cut(entry, '/').first));
  if (!record && record.error().kind != Error::kNotFound) return Failure(record.error());
  if (!record || record->ending()) plane.checks.Remove(entry);
  if (!record || !record->serving()) return {};
  return entry.ends_with(kProxyCheck) ? CheckProxy(plane, *record, entry) : CheckDaemon(plane, *record);
}

Result<> SweepOrphans(Plane& plane, const Fleet::Member& member) {
  // In this order: a row names its provider before that is asked to create anything.
  TRY_ASSIGN(const std::vector<std::string> ids, member.provider->List());
  TRY_ASSIGN(const auto live, plane.store.LiveSandboxes());
  Result<> outcome;
  for (const std::string& id : ids) {
    const auto row = live.find(id);
    // A name that we do not know may be what this very provider used to be called.
    if (row != live.end() && (row->second == member.name || !plane.fleet.Find(row->second))) continue;
    log::Info("sandbox {}: removing it from {}, as the store does not hold it there", id, member.name);
    if (const Result<> destroyed = member.provider->Destroy(id); !destroyed) outcome = destroyed;
  }
  return outcome;
}

}  // namespace nimbus
