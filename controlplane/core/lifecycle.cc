#include "controlplane/core/lifecycle.h"

#include <algorithm>
#include <random>
#include <thread>

#include "common/base/log.h"
#include "common/base/text.h"
#include "controlplane/core/verdicts.h"
#include "controlplane/decisions/health.h"

namespace nimbus {
namespace {

using api::State;

constexpr int kClaimAttempts = kPoolAttempts + 2;
constexpr int kShutdownAttempts = 3;
// After a loss, those who only waited hold back, so that the next sandbox too gets its creator's values.
constexpr Duration kCreatorsHeadStart = std::chrono::seconds(1);

// For watching a row that another thread or server is working on.
class Poller {
 public:
  void Pause() {
    std::this_thread::sleep_for(pause_);
    pause_ = std::min(pause_ + Duration(2), Duration(100));
  }

 private:
  Duration pause_{5};
};

bool WaitsForClaim(const Workload& workload) {
  return std::any_of(workload.services.begin(), workload.services.end(), [](const ServiceSpec& service) {
    return service.start_on == ServiceSpec::StartOn::kClaim;
  });
}

std::string DescribeChange(const api::Claim& claim, const std::optional<Policy>& policy) {
  std::vector<std::string> parts;
  if (policy) parts.emplace_back("policy");
  for (const auto& [name, secret] : claim.secrets) parts.push_back("secret " + name);
  return parts.empty() ? "" : "with its own " + Join(parts, ", ");
}

// Deadlines count from the moment that it is ready.
void BecomeReady(SandboxRecord& record, const Namespace& spec, WallTime now) {
  record.state = State::kRunning;
  record.leased_until = {};
  if (record.expires_at) *record.expires_at += now - record.created_at;
  if (record.idle_timeout) record.idle_at = now + *record.idle_timeout;
  if (record.warm() && spec.warm_pool->max_age) {
    std::random_device random;
    record.expires_at =
        now + StaggeredAge(*spec.warm_pool->max_age, std::generate_canonical<double, 32>(random));
  }
}

}  // namespace

Result<Lifecycle::Claimed> Lifecycle::GetOrCreate(const Revision& revision, const std::string& key,
                                                  const api::Claim& claim,
                                                  const std::optional<Policy>& policy, const Actor& by) {
  const Namespace& spec = revision.spec;
  TRY(api::CheckKey(key));
  KeyClaim wish{.name_space = spec.name,
                .key = key,
                .revision_id = revision.id,
                .labels = claim.labels,
                .policy = policy ? EncodePolicy(*policy) : "",
                .change = DescribeChange(claim, policy),
                .by = by,
                .needs_delivery = !claim.env.empty() || WaitsForClaim(spec.workload),
                .ttl = claim.ttl ? claim.ttl : spec.lifetime.ttl,
                .idle_timeout = spec.lifetime.idle_timeout};
  TRY_ASSIGN(wish.ciphertext, enforcer_.EncryptClaim(spec, key, claim));

  Fleet::Shunned shunned;
  for (int attempt = 1;; ++attempt) {
    TRY_ASSIGN(Claimed claimed,
               Claim(revision, wish, revision.has_pool() && attempt <= kPoolAttempts, shunned));
    const std::string& reason = claimed.record.termination.reason;
    if (claimed.created && reason == termination::kDeleted)
      return Fail(Error::kConflict, "sandbox {}/{} was deleted while it was starting", spec.name, key);
    if (claimed.created && claimed.record.serving()) ++claims_[claimed.record.from_pool];
    if (claimed.record.serving() || FailedToStart(claimed.record) || attempt == kClaimAttempts)
      return claimed;
    if (claimed.created) {
      shunned.insert(claimed.record.provider);
    } else if (reason != termination::kDeleted) {
      std::this_thread::sleep_for(kCreatorsHeadStart);
    }
  }
}

Result<Lifecycle::Claimed> Lifecycle::Claim(const Revision& revision, KeyClaim claim, bool try_pool,
                                            const Fleet::Shunned& shunned) {
  claim.time = WallNow();
  claim.leased_until = claim.time + kLease;
  if (try_pool) {
    TRY_ASSIGN(const std::optional<SandboxRecord> warm, store_.ClaimWarm(claim));
    if (warm)
      return HandOver(*warm, revision).map([](SandboxRecord record) {
        return Claimed{std::move(record), true};
      });
  }
  const std::string id = NewSandboxId();
  TRY_ASSIGN(SandboxRecord record, store_.ClaimCold(claim, id));
  const bool created = record.id == id;
  TRY_ASSIGN(record, created ? Start(record, revision, nullptr, shunned) : AwaitStart(record));
  return Claimed{std::move(record), created};
}

Result<SandboxRecord> Lifecycle::HandOver(const SandboxRecord& record, const Revision& revision) {
  if (record.state == State::kProvisioning) {
    const IdSet::Hold lease = leased_.Take(record.id);
    return Launch(record, revision);
  }
  // It may have died since its last check. Silence alone is no proof, and the key's other callers have it by
  // now.
  if (!SandboxLink(record.id, *record.placement, keys_).daemon.Ping()) {
    if (const auto ended = fleet_.ConfirmedEnd(record)) return End(record.id, *ended);
  }
  recorder_.NoteLater(record.id, "running",
                      fmt::format("taken from the pool for {}/{}", record.name_space, record.key));
  return record;
}

Result<SandboxRecord> Lifecycle::Start(const SandboxRecord& record, const Revision& revision,
                                       Fleet::Slot slot, const Fleet::Shunned& shunned) {
  const IdSet::Hold lease = leased_.Take(record.id);
  const auto announce = [&](const std::string& provider, const std::optional<Error>& earlier) -> Result<> {
    TRY_ASSIGN(const SandboxRecord now, store_.UpdateSandbox(record.id, [&](SandboxRecord& stored) {
      if (!stored.ending()) stored.provider = provider;
    }));
    if (now.ending()) return Fail(Error::kConflict, "it was stopped before it was ready");
    recorder_.Note(record.id, "provisioning",
                   earlier ? fmt::format("moving to {} after a failure of {}", provider, earlier->message)
                           : fmt::format("starting {}/{} from revision {} on {}", record.name_space,
                                         record.warm() ? "(warm)" : record.key, revision.number, provider));
    return {};
  };
  const Result<Placement> placement = fleet_.Create(record.id, revision, std::move(slot), shunned, announce);
  if (!placement) {
    const Error& error = placement.error();
    return Conclude(
        record, revision,
        Termination{FailsOver(error.kind) ? termination::kProviderFailed : termination::kStartFailed,
                    error.message});
  }
  TRY_ASSIGN(const SandboxRecord placed,
             store_.UpdateSandbox(record.id, [&](SandboxRecord& stored) { stored.placement = *placement; }));
  return Launch(placed, revision);
}

// Gives a sandbox all that the store says it should have. Every step may be repeated.
Result<SandboxRecord> Lifecycle::Launch(const SandboxRecord& record, const Revision& revision) {
  const Result<WorkloadValues> values = enforcer_.Push(record);
  if (!values)
    return Conclude(record, revision, Diagnose(record, {values.error().message, Error::kUnavailable}));

  const auto wanted = [&] {
    return store_.GetSandbox(record.id)
        .map([&](const SandboxRecord& now) { return !now.ending() && !(now.warm() && abandoning_); })
        .value_or(true);
  };
  const SandboxLink link(record.id, *record.placement, keys_);
  const PinnedImage& image = revision.images.at(record.provider);
  const Result<> ready = record.warm()      ? WarmWorkload(link, revision.spec, image, *values, wanted)
                         : record.from_pool ? ClaimWorkload(link, revision.spec, *values, wanted)
                                            : StartWorkload(link, revision.spec, image, *values, wanted);
  return Conclude(record, revision, ready ? std::nullopt : std::optional(Diagnose(record, ready.error())));
}

Termination Lifecycle::Diagnose(const SandboxRecord& record, const Error& error) const {
  const Result<Provider*> provider = fleet_.Find(record.provider);
  Termination why = JudgeFailedStart(error, provider && FellSilent(error) ? AwaitEnding(**provider, record.id)
                                                                          : fleet_.ConfirmedEnd(record));
  // A warm sandbox that does not take its claim has gone wrong in the pool, and another will do.
  const bool by_chance =
      record.warm() ? abandoning_.load() : record.from_pool && error.kind != Error::kInvalid;
  if (by_chance && why.reason == termination::kStartFailed) why.reason = termination::kInterrupted;
  return why;
}

Result<SandboxRecord> Lifecycle::Conclude(const SandboxRecord& record, const Revision& revision,
                                          const std::optional<Termination>& failure) {
  const WallTime now = WallNow();
  bool left_to_monitor = false;
  TRY_ASSIGN(const SandboxRecord outcome, store_.UpdateSandbox(record.id, [&](SandboxRecord& stored) {
    // If our lease ran out meanwhile, another replica may have finished the claim or ended the sandbox.
    if (stored.state != State::kProvisioning) return;
    failure ? BeginEnding(stored, *failure) : BecomeReady(stored, revision.spec, now);
    // The caller is to get another sandbox, and must not wait for a provider that may be in trouble.
    left_to_monitor = failure && !stored.warm() && !FailedToStart(stored) && !abandoning_;
    if (left_to_monitor) stored.leased_until = {};
  }));
  if (left_to_monitor) return outcome;
  if (record.warm() && !abandoning_ && outcome.termination.reason != termination::kRetired) {
    const auto error = outcome.ending() ? std::optional(outcome.termination.message) : std::nullopt;
    TRY(store_.CountWarmStart(record, error, now));
  }
  if (outcome.ending()) {
    const Result<SandboxRecord> removed = Remove(outcome);
    if (!removed) log::Warning("cannot remove sandbox {} yet: {}", record.id, removed.error().message);
    return removed.value_or(outcome);
  }
  if (!record.from_pool) checks_.Add(ChecksOf(record.id), now);
  recorder_.Note(record.id, record.warm() ? "provisioning" : "running",
                 fmt::format("{} after {} ms", record.warm() ? "in the pool" : "ready",
                             (now - record.created_at).count()));
  return outcome;
}

Result<SandboxRecord> Lifecycle::AwaitStart(SandboxRecord record) {
  for (Poller poller; record.state == State::kProvisioning;) {
    poller.Pause();
    TRY_ASSIGN(record, store_.GetSandbox(record.id));
  }
  return record;
}

IdSet::Hold Lifecycle::TakeLease(SandboxRecord& stored) {
  if (stored.serving() || stored.state == State::kTerminated || stored.leased_until > WallNow())
    return nullptr;
  IdSet::Hold lease = leased_.TryTake(stored.id);
  if (lease) stored.leased_until = WallNow() + kLease;
  return lease;
}

Result<SandboxRecord> Lifecycle::End(const std::string& id, const Termination& why) {
  for (Poller poller;; poller.Pause()) {
    IdSet::Hold lease;
    TRY_ASSIGN(const SandboxRecord record, store_.UpdateSandbox(id, [&](SandboxRecord& stored) {
      BeginEnding(stored, why);
      lease = TakeLease(stored);
    }));
    if (record.state == State::kTerminated) return record;
    if (lease) return Remove(record);
  }
}

Result<> Lifecycle::Resolve(const std::string& id) {
  IdSet::Hold lease;
  TRY_ASSIGN(const SandboxRecord record, store_.UpdateSandbox(id, [&](SandboxRecord& stored) {
    const std::optional<Termination> why = DueEnding(stored, WallNow());
    // Our own start may have outlived its lease while the database was away.
    if (stored.state == State::kProvisioning && !(lease = TakeLease(stored))) return;
    if (why) BeginEnding(stored, *why);
    if (!lease) lease = TakeLease(stored);
  }));
  if (!lease) return {};
  TRY_ASSIGN(const Namespaces::Shared revision, namespaces_.Get(record.revision_id));
  TRY(record.ending() ? Remove(record) : Launch(record, *revision));
  return {};
}

Result<SandboxRecord> Lifecycle::Remove(const SandboxRecord& record) {
  if (!record.provider.empty()) {
    TRY_ASSIGN(Provider* const provider, fleet_.Find(record.provider));
    if (record.placement && !record.collected) {
      TRY(ShutDown(record, *provider));
      TRY(store_.UpdateSandbox(record.id, [](SandboxRecord& stored) { stored.collected = true; }));
    }
    // Destroy cannot cut short the time that a kubelet has given a pod to stop.
    if (record.placement && record.termination.reason != termination::kLost)
      SandboxLink(record.id, *record.placement, keys_).proxy.Kill(false);
    // What a failed create may have left is the sweep's, so that a provider which is down holds nothing up.
    const Result<> destroyed = provider->Destroy(record.id);
    if (!destroyed && record.placement) return Failure(destroyed.error());
    if (WasTaken(record.termination)) fleet_.CountLoss(record);
  }
  recorder_.Note(record.id, "terminated", record.termination.reason + ": " + record.termination.message);
  return store_.UpdateSandbox(record.id, [](SandboxRecord& stored) {
    stored.state = State::kTerminated;
    stored.ended_at = WallNow();
  });
}

// Services stop before the proxy closes, since they may have something to send as they go.
Result<> Lifecycle::ShutDown(const SandboxRecord& record, Provider& provider) {
  TRY_ASSIGN(const Namespaces::Shared revision, namespaces_.Get(record.revision_id));
  const SandboxLink link(record.id, *record.placement, keys_);
  TRY(recorder_.CollectShutdown(record.id, link.daemon, revision->spec.workload,
                                [&] { provider.StopWorkload(record.id, Duration()); }));
  if (const Result<> closed = link.proxy.Close(); !closed) {
    recorder_.Note(record.id, "terminating", "the audit log is not closed: " + closed.error().message);
    return recorder_.SalvageAudit(record.id, provider);
  }
  // Another replica may be in the middle of draining the same records.
  for (int attempt = 1;; ++attempt) {
    const Result<> collected = recorder_.CollectLastAudit(record.id, link.proxy);
    if (collected || attempt == kShutdownAttempts) return collected;
  }
}

Result<> Lifecycle::RenewLeases() {
  const std::vector<std::string> ids = leased_.Snapshot();
  return ids.empty() ? Result<>() : store_.RenewLeases(ids, WallNow() + kLease);
}

}  // namespace nimbus
