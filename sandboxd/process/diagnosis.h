// Works out why a process ended, and whom the OOM killer took. Nothing here does I/O.
//
// Inside a container the kernel gives only a count of OOM kills. The rest is put together from deaths that
// sandboxd saw and from samples of the process table, and a report says when it is inferred.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "proto/daemon/daemon.h"

namespace nimbus::sandboxd {

// The end of a tree's main process, as the kernel told it.
struct Death {
  int status = 0;                  // As from wait(2).
  std::string name;                // Known after SIGKILL.
  uint64_t peak_memory_bytes = 0;  // Of the largest among it and the descendants it waited for.
  bool keeper_lost = false;
};

// sandboxd's own reason for signalling a tree.
struct StopCause {
  daemon::Exit::Reason reason = daemon::Exit::Reason::kKilled;
  std::string what;  // Completes "command 42 (npm) ...".
  int signal = 0;
};

struct Ending {
  std::string owner;
  int pid = 0;
  Death death;
  std::optional<StopCause> cause;
};

struct OomEvidence {
  uint64_t limit_bytes = 0;
  uint64_t peak_bytes = 0;
  std::vector<daemon::ProcessUsage> largest;   // The last sample before the kill, largest first.
  std::vector<daemon::ProcessUsage> vanished;  // Those of them that have died since.
  std::string only_owner;                      // If just one tree was running.
};

// Explains one kill by an ending, if it has to do with that tree.
std::optional<daemon::OomReport> BlameEnding(const OomEvidence& evidence, const Ending& ending);

// Explains one kill that ended no tree.
daemon::OomReport BlameBySample(const OomEvidence& evidence);

std::string Describe(const daemon::OomReport& report);

// What else happened to a tree.
struct Circumstances {
  std::optional<daemon::OomReport> oom;
  bool oom_was_recent = false;
  std::optional<uint64_t> pids_limit;  // If forks were being refused as it ended.
};

daemon::Exit Explain(const Ending& ending, const Circumstances& circumstances);

// When to look at memory again: soon enough to see a process on its way to the limit, but seldom when
// nothing has moved for a while. A limit of 0 is none.
Duration NextSampleDelay(uint64_t used_bytes, uint64_t limit_bytes, Duration quiet_for);

}  // namespace nimbus::sandboxd
