// What the end of a sandbox means. No I/O.
#pragma once

#include <optional>

#include "controlplane/store/records.h"

namespace nimbus {

// Whether this error of a sandbox's start means that it did not answer.
bool FellSilent(const Error& error);

// Why a sandbox that was made did not become ready. `confirmed` is how its provider says it ended. Only
// what the workload did itself is start_failed: the rest is chance, and another sandbox will do.
Termination JudgeFailedStart(const Error& error, const std::optional<Termination>& confirmed);

// It ended for a reason that the next sandbox of its key would meet again.
bool FailedToStart(const Termination& why);

// It is being started or removed, and its lease ran out so long ago that a monitor should have taken it.
bool IsAbandoned(const SandboxRecord& record, WallTime now);

// Its provider took it away.
bool WasTaken(const Termination& why);

}  // namespace nimbus
