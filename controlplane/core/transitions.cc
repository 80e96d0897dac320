#include "controlplane/core/transitions.h"

#include <algorithm>

#include "controlplane/core/verdicts.h"

namespace nimbus {
namespace {

using api::State;

constexpr size_t kMaxMessageBytes = 16384;

// One event, as it meets one row.
struct Step {
  SandboxRecord& record;
  const Event& event;
  const Sender& sender;

  bool sender_holds_lease() const {
    return record.lease.owner == sender.replica && record.lease.epoch == sender.epoch;
  }
  bool passed(std::optional<WallTime> deadline) const { return deadline && *deadline <= sender.now; }
  // Our own worker may have outlived its lease while the database was away.
  bool lease_lapsed() const { return passed(record.lease.until) && !sender_holds_lease(); }

  Action TakeLease(Action next) const {
    record.lease = {sender.replica, record.lease.epoch + 1, sender.now + kLease};
    record.removal_error.clear();
    return next;
  }

  // Any replica can then take it at once.
  void ReleaseLease() const { record.lease = {.epoch = record.lease.epoch}; }

  void BeginEnding(const Termination& why) const {
    if (record.serving()) ReleaseLease();
    record.state = State::kTerminating;
    record.termination = {why.reason, why.message.substr(0, kMaxMessageBytes)};
  }

  Action EndAndRemove(const Termination& why) const {
    BeginEnding(why);
    return TakeLease(Action::kRemove);
  }
};

Action NoteProvider(const Step& step) {
  step.record.provider = step.event.provider;
  return Action::kGoOn;
}

Action NotePlacement(const Step& step) {
  step.record.placement = step.event.placement;
  return Action::kGoOn;
}

// Deadlines count from this moment.
Action BecomeReady(const Step& step) {
  SandboxRecord& record = step.record;
  const WallTime now = step.sender.now;
  record.state = State::kRunning;
  step.ReleaseLease();
  if (record.expires_at) *record.expires_at += now - record.created_at;
  if (record.idle_timeout) record.idle_at = now + *record.idle_timeout;
  if (step.event.warm_age) record.expires_at = now + *step.event.warm_age;
  return Action::kGoOn;
}

// With a successor the monitor removes it, since the callers must not wait for a provider in trouble.
Action FailStart(const Step& step) {
  step.BeginEnding(step.event.why);
  if (step.event.successor.empty()) return Action::kRemove;
  step.record.successor = step.event.successor;
  step.ReleaseLease();
  return Action::kGoOn;
}

Action GoOnToRemove(const Step& /*step*/) { return Action::kRemove; }

Action NoteCollected(const Step& step) {
  step.record.collected = true;
  return Action::kGoOn;
}

Action BecomeTerminated(const Step& step) {
  step.record.state = State::kTerminated;
  step.record.ended_at = step.sender.now;
  step.ReleaseLease();
  return Action::kGoOn;
}

// The monitor tries again once the lease would have run out.
Action NoteRemovalError(const Step& step) {
  step.record.removal_error = step.event.why.message.substr(0, kMaxMessageBytes);
  step.record.lease.owner.clear();
  return Action::kGoOn;
}

// While a provider is making it, only the worker that waits for the answer will know what there is to remove.
Action EndWhileStarting(const Step& step) {
  const bool being_made = !step.record.provider.empty() && !step.record.placement;
  if (!being_made || step.lease_lapsed()) return step.EndAndRemove(step.event.why);
  step.BeginEnding(step.event.why);
  return Action::kGoOn;
}

Action EndWhileServing(const Step& step) { return step.EndAndRemove(step.event.why); }

Action EndAgain(const Step& step) {
  const bool abandoned = step.lease_lapsed() || !step.record.removal_error.empty();
  return abandoned ? step.TakeLease(Action::kRemove) : Action::kIgnored;
}

Action RetireIfWarm(const Step& step) {
  if (!step.record.warm()) return Action::kIgnored;
  step.BeginEnding(step.event.why);
  return Action::kGoOn;
}

// The claim of a warm sandbox is all in its row, so any replica can finish it.
Action TakeOverStart(const Step& step) {
  if (!step.lease_lapsed()) return Action::kIgnored;
  if (step.record.from_pool) return step.TakeLease(Action::kLaunch);
  return step.EndAndRemove({termination::kInterrupted, "the server that was starting it went away"});
}

Action EndIfOverdue(const Step& step) {
  const SandboxRecord& record = step.record;
  if (step.passed(record.expires_at) && record.warm())
    return step.EndAndRemove({termination::kRetired, "it reached maxAge"});
  if (step.passed(record.expires_at))
    return step.EndAndRemove({termination::kExpired, "its time to live ran out"});
  if (step.passed(record.idle_at))
    return step.EndAndRemove({termination::kIdle, "nobody used it for its idleTimeout"});
  return Action::kIgnored;
}

Action TakeOverRemoval(const Step& step) {
  return step.lease_lapsed() ? step.TakeLease(Action::kRemove) : Action::kIgnored;
}

// What was found of a warm sandbox says nothing of one that has been claimed since.
Action JudgeCheck(const Step& step) {
  SandboxRecord& record = step.record;
  if (record.warm() != step.event.was_warm) return Action::kIgnored;
  const Health health = JudgeHealth(step.event.finding, record.failed_checks, record.warm());
  record.failed_checks = health.failures;
  if (health.verdict == Health::kRemove) return step.EndAndRemove(step.event.why);
  record.state = health.verdict == Health::kHealthy ? State::kRunning : State::kUnhealthy;
  return Action::kGoOn;
}

Action RaiseEnforced(const Step& step) {
  step.record.enforced_version = std::max(step.record.enforced_version, step.event.version);
  return Action::kGoOn;
}

Action LowerEnforced(const Step& step) {
  step.record.enforced_version = std::min(step.record.enforced_version, step.event.version);
  return Action::kGoOn;
}

Action SetDeadline(const Step& step) {
  step.record.expires_at = step.event.deadline;
  return Action::kGoOn;
}

Action PostponeDeadline(const Step& step) {
  const std::optional<WallTime>& deadline = step.record.expires_at;
  return deadline && *deadline < step.event.deadline ? SetDeadline(step) : Action::kIgnored;
}

constexpr unsigned Bit(State state) { return 1U << static_cast<unsigned>(state); }
constexpr unsigned kStarting = Bit(State::kProvisioning);
constexpr unsigned kServing = Bit(State::kRunning) | Bit(State::kUnhealthy);
constexpr unsigned kEnding = Bit(State::kTerminating);

struct Transition {
  Event::Kind event;
  unsigned states;
  Action (*effect)(const Step&);
};

// In any other state an event is ignored.
// clang-format off
constexpr Transition kTransitions[] = {
    {Event::kRouted,        kStarting,                      NoteProvider},
    {Event::kPlaced,        kStarting | kEnding,            NotePlacement},
    {Event::kReady,         kStarting,                      BecomeReady},
    {Event::kReady,         kEnding,                        GoOnToRemove},
    {Event::kStartFailed,   kStarting,                      FailStart},
    {Event::kStartFailed,   kEnding,                        GoOnToRemove},
    {Event::kCollected,     kEnding,                        NoteCollected},
    {Event::kRemoved,       kEnding,                        BecomeTerminated},
    {Event::kRemovalFailed, kEnding,                        NoteRemovalError},

    {Event::kEnd,           kStarting,                      EndWhileStarting},
    {Event::kEnd,           kServing,                       EndWhileServing},
    {Event::kEnd,           kEnding,                        EndAgain},
    {Event::kRetire,        kStarting | kServing,           RetireIfWarm},
    {Event::kDue,           kStarting,                      TakeOverStart},
    {Event::kDue,           kServing,                       EndIfOverdue},
    {Event::kDue,           kEnding,                        TakeOverRemoval},
    {Event::kChecked,       kServing,                       JudgeCheck},
    {Event::kEnforced,      kStarting | kServing | kEnding, RaiseEnforced},
    {Event::kUnenforced,    kServing,                       LowerEnforced},
    {Event::kExpireAt,      kServing,                       SetDeadline},
    {Event::kKeepUntil,     kServing,                       PostponeDeadline},
};
// clang-format on

}  // namespace

Action Advance(SandboxRecord& record, const Event& event, const Sender& sender) {
  const Step step{record, event, sender};
  const bool needs_lease = event.kind <= Event::kRemovalFailed;
  if (needs_lease && !step.sender_holds_lease()) return Action::kLeaseLost;
  for (const Transition& transition : kTransitions) {
    if (transition.event == event.kind && (transition.states & Bit(record.state)) != 0)
      return transition.effect(step);
  }
  return Action::kIgnored;
}

}  // namespace nimbus
