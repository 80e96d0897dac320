#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "controlplane/core/runtime.h"
#include "controlplane/core/transitions.h"
#include "controlplane/core/watches.h"

namespace nimbus {

// One replica's access to the rows of sandboxes: it puts events through the transition table, keeps the
// leases that this replica holds, and rings for those who wait. Calls block, and may come from any thread.
class Ledger {
 public:
  // The lease is renewed while any copy of this lives. Then its sandbox's watches ring.
  struct Grip {
    std::string sandbox;
    int64_t epoch = 0;
  };
  using Hold = std::shared_ptr<const Grip>;

  struct Outcome {
    SandboxRecord record;
    Action action = Action::kIgnored;
    api::State earlier_state{};
    Hold hold;  // Of a lease that the event has taken.
    std::optional<SandboxRecord> successor;
  };

  Ledger(Store& store, Runtime& runtime) : store_(store), runtime_(runtime), replica_(runtime.NewId()) {}

  // For a row that is about to be added or claimed, and then for the row as it was stored.
  Lease NewLease() const { return {replica_, 1, runtime_.Now() + kLease}; }
  Hold Keep(const SandboxRecord& record);

  // From anybody.
  Result<Outcome> Send(const std::string& id, const Event& event);
  // From the holder of a lease. With a `successor`, that is made in the same step if the table says so.
  Result<Outcome> Send(const Grip& grip, const Event& event, const Successor* successor = nullptr);

  // Whether this lease is still the sandbox's.
  bool IsCurrent(const Grip& grip, const SandboxRecord& record) const {
    return record.lease.owner == replica_ && record.lease.epoch == grip.epoch;
  }

  // To be called every second, on a thread that does nothing else.
  Result<> RenewLeases();

  std::shared_ptr<Watch> Await(const SandboxRecord& seen) {
    return std::make_shared<Watch>(watches_, seen, runtime_.Now());
  }
  // To be called many times a second.
  void PollWatches();
  size_t waiting() const { return watches_.size(); }

 private:
  Result<Outcome> Apply(const std::string& id, const Event& event, int64_t epoch, const Successor* successor);
  int64_t HeldEpoch(const std::string& id) const;
  void Release(const Grip& grip);

  Store& store_;
  Runtime& runtime_;
  const std::string replica_;
  Watches watches_;
  mutable std::mutex mutex_;
  std::map<std::string, int64_t> held_;  // The latest epoch of each.
};

}  // namespace nimbus
