#include "controlplane/core/monitor.h"

#include "common/base/log.h"
#include "controlplane/core/checks.h"
#include "controlplane/core/verdicts.h"
#include "controlplane/decisions/health.h"

namespace nimbus {
namespace {

constexpr Duration kRenewalInterval = std::chrono::seconds(1);
// Once the database is back, every replica gets this long to renew its leases and report what is in use.
constexpr Duration kGraceAfterOutage = std::chrono::seconds(2);
constexpr int64_t kEndingsPerPass = 1024;
constexpr size_t kChecksPerPass = 4096;

}  // namespace

Monitor::Monitor(Plane& plane, Duration retention)
    : plane_(plane), retention_(retention), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void Monitor::Stop() {
  stopped_ = true;
  plane_.lifecycle.AbandonRefills();
}

void Monitor::Run(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  std::string last_error;
  do {
    const Result<> passed = Pass(WallNow());
    if (!passed && passed.error().message != last_error) log::Warning("{}", passed.error().message);
    if (!passed) deadlines_from_ = WallNow() + kGraceAfterOutage;
    last_error = passed ? "" : passed.error().message;
  } while (!never.wait_for(lock, stop, kLoopInterval, [&] { return stop.stop_requested(); }));
}

Result<> Monitor::Pass(WallTime now) {
  if (next_renewal_ <= now) {
    TRY(plane_.lifecycle.RenewLeases());
    TRY(plane_.activity.Flush());
    next_renewal_ = now + kRenewalInterval - kLoopInterval / 2;
  }
  if (stopped_) return {};
  TRY(plane_.fleet.FollowBars());
  TRY(TendPools(now));
  if (deadlines_from_ <= now) {
    TRY_ASSIGN(const std::vector<std::string> due, plane_.store.DueSandboxes(now, kEndingsPerPass));
    for (const std::string& id : due)
      Dispatch(ending_, "end " + id, [this, id] { return plane_.lifecycle.Resolve(id); });
  }
  if (next_sweep_ <= now) {
    next_sweep_ = now + kSweepInterval;
    for (const Fleet::Member& member : plane_.fleet.members())
      Dispatch(checking_, "sweep " + member.name, [this, &member] { return SweepOrphans(plane_, member); });
    Dispatch(checking_, "forget ended sandboxes", [this, now]() -> Result<> {
      for (bool more = true; more && !stopped_;) {
        TRY_ASSIGN(more, plane_.store.ForgetSandboxes(now - retention_));
      }
      return {};
    });
  }
  return DispatchChecks(now);
}

Result<> Monitor::TendPools(WallTime now) {
  TRY_ASSIGN(const std::vector<PoolRecord> pools, plane_.store.ListPools(now));
  // They take turns at being first, or a large one would use up the providers' room in every pass.
  ++passes_;
  for (size_t i = 0; i < pools.size(); ++i) {
    const PoolRecord& pool = pools[(passes_ + i) % pools.size()];
    const Result<> tended = TendPool(pool, now);
    if (!tended && tended.error().kind != Error::kNotFound)
      log::Warning("cannot tend the pool of {}: {}", pool.name_space, tended.error().message);
  }
  return {};
}

// Plans twice: without a lock, to see whether there is anything to write, and then under the pool's lock.
Result<> Monitor::TendPool(PoolRecord pool, WallTime now) {
  TRY_ASSIGN(const Namespaces::Shared revision, plane_.namespaces.Get(pool.revision_id));
  const WarmPool& spec = revision->spec.warm_pool.value();
  const PoolPlan draft = PlanPool(spec, pool.counts, pool.memory, now);
  std::vector<Fleet::Slot> slots;
  while (std::ssize(slots) < std::min(draft.start, kMaxRefills - refills_)) {
    Fleet::Slot slot = plane_.fleet.Reserve(*revision);
    if (!slot) break;
    slots.push_back(std::move(slot));
  }
  if (slots.empty() && draft.retire == 0 && !pool.has_new_claims) return {};

  const auto decide = [&](PoolRecord& locked) {
    if (locked.revision_id != revision->id) return PoolChange();
    const PoolPlan plan = PlanPool(spec, locked.counts, locked.memory, now);
    PoolChange change{.retire = plan.retire, .leased_until = WallNow() + kLease};
    while (change.start.size() < std::min<size_t>(plan.start, slots.size()))
      change.start.push_back(NewSandboxId());
    return change;
  };
  TRY_ASSIGN(const std::vector<SandboxRecord> added, plane_.store.TendPool(pool.name_space, now, decide));
  for (size_t i = 0; i < added.size(); ++i) {
    ++refills_;
    Dispatch(refilling_, "start " + added[i].id,
             [this, record = added[i], revision, slot = std::move(slots[i])]() mutable {
               const Result<SandboxRecord> started =
                   plane_.lifecycle.Start(record, *revision, std::move(slot));
               --refills_;
               return started.map([](const SandboxRecord&) {});
             });
  }
  return {};
}

Result<> Monitor::DispatchChecks(WallTime now) {
  if (plane_.checks.TakeRebuild(now)) {
    TRY_ASSIGN(const auto live, plane_.store.LiveSandboxes());
    std::vector<std::string> entries;
    for (const auto& [id, provider] : live) {
      for (std::string& entry : ChecksOf(id)) entries.push_back(std::move(entry));
    }
    plane_.checks.Add(entries, now);
  }
  for (const std::string& entry : plane_.checks.Take(now, now + kCheckInterval, kChecksPerPass))
    Dispatch(checking_, "check " + entry, [this, entry] { return RunCheck(plane_, entry); });
  return {};
}

void Monitor::Dispatch(Workers& workers, const std::string& name, std::function<Result<>()> work) {
  const IdSet::Hold hold = running_.TryTake(name);
  if (!hold) return;
  const bool submitted = workers.Submit([name, hold, work = std::move(work)] {
    if (const Result<> done = work(); !done) log::Warning("cannot {}: {}", name, done.error().message);
  });
  if (!submitted) log::Warning("cannot {}: too much is waiting", name);
}

}  // namespace nimbus
