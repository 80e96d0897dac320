// What each event does to a sandbox in each state. No I/O and no clock.
//
//   provisioning -> running, warm --(a claim that brings values)--> provisioning
//         |               |                                              |
//         +---------------+--> running <-> unhealthy <-------------------+
//
//   any of these -> terminating -> terminated
//
// Two steps are not here, because they choose their rows and so are single statements of the store: a claim,
// and the retiring of a pool.
#pragma once

#include <optional>
#include <string>

#include "controlplane/decisions/health.h"
#include "controlplane/store/records.h"

namespace nimbus {

struct Event {
  enum Kind {
    // From the holder of the lease.
    kRouted,         // `provider` is about to be asked for it.
    kPlaced,         // At `placement`.
    kReady,          // A warm one is kept for `warm_age`.
    kStartFailed,    // For the reason `why`. If another sandbox would do better, that is `successor`.
    kCollected,      // Its workload has stopped, and the store has the last of its records.
    kRemoved,        // Nothing is left of it at the provider.
    kRemovalFailed,  // For the reason `why`.
    // From anybody.
    kEnd,         // For the reason `why`.
    kRetire,      // The same, if it is still warm.
    kDue,         // Its deadline or its lease may have run out.
    kChecked,     // A health check had this `finding`, for the reason `why`, while it `was_warm`.
    kEnforced,    // Its proxy has confirmed `version`.
    kUnenforced,  // Its proxy has only `version`.
    kExpireAt,    // Its `deadline`.
    kKeepUntil,   // The same, if it has an earlier one.
  };

  Kind kind;
  Termination why;
  std::string provider;
  std::optional<Placement> placement;
  std::optional<Duration> warm_age;
  std::string successor;
  Finding finding = Finding::kAnswered;
  bool was_warm = false;
  int64_t version = 0;
  WallTime deadline;
};

struct Sender {
  std::string replica;
  // Of the lease that the sending worker took. For kDue, that of any worker of this replica. Zero for none.
  int64_t epoch = 0;
  WallTime now;
};

// What the sender must do next.
enum class Action {
  kIgnored,    // Nothing: the event does not count in this state, and has changed nothing.
  kLeaseLost,  // Nothing more, ever: another has taken the lease. The event has changed nothing.
  kGoOn,
  kLaunch,  // It holds the lease now, and is to finish the claim.
  kRemove,  // It holds the lease, and is to remove the sandbox.
};

Action Advance(SandboxRecord& record, const Event& event, const Sender& sender);

}  // namespace nimbus
