#include "sandboxd/process/diagnosis.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "common/base/text.h"
#include "proto/reader/units.h"

namespace nimbus::sandboxd {
namespace {

using daemon::OomReport;
using daemon::ProcessUsage;
using Reason = daemon::Exit::Reason;

int SignalOf(const Death& death) { return WIFSIGNALED(death.status) ? WTERMSIG(death.status) : 0; }

// Shells pass on a child's death by signal in the same form.
int CodeOf(const Death& death) {
  return SignalOf(death) != 0 ? 128 + SignalOf(death) : WEXITSTATUS(death.status);
}

bool WeKilled(const Ending& ending) {
  return ending.death.keeper_lost || (ending.cause && ending.cause->signal == SIGKILL);
}

// Small processes come and go all the time, and the kernel takes the largest.
const ProcessUsage* LikelyVictim(const OomEvidence& evidence) {
  if (evidence.vanished.empty() || evidence.vanished[0].memory_bytes < evidence.limit_bytes / 16)
    return nullptr;
  return evidence.vanished.data();
}

OomReport Inferred(const OomEvidence& evidence, const std::string& owner) {
  return {std::nullopt, owner, true, evidence.limit_bytes, evidence.peak_bytes, evidence.largest};
}

std::string SignalName(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

}  // namespace

std::optional<OomReport> BlameEnding(const OomEvidence& evidence, const Ending& ending) {
  OomReport report = Inferred(evidence, ending.owner);
  const Death& death = ending.death;
  if (SignalOf(death) == SIGKILL && !WeKilled(ending)) {
    report.victim = {ending.pid, death.name, ending.owner, death.peak_memory_bytes};
    report.inferred = false;
    return report;
  }
  if (const ProcessUsage* victim = LikelyVictim(evidence)) {
    if (victim->owner != ending.owner) return std::nullopt;
    report.victim = *victim;
    return report;
  }
  const bool child_was_killed = CodeOf(death) == 128 + SIGKILL && !WeKilled(ending);
  const bool was_large = evidence.limit_bytes != 0 && death.peak_memory_bytes >= evidence.limit_bytes / 2;
  if (child_was_killed || was_large || evidence.only_owner == ending.owner) return report;
  return std::nullopt;
}

OomReport BlameBySample(const OomEvidence& evidence) {
  const ProcessUsage* victim = LikelyVictim(evidence);
  OomReport report = Inferred(evidence, victim != nullptr ? victim->owner : evidence.only_owner);
  if (victim != nullptr) report.victim = *victim;
  return report;
}

std::string Describe(const OomReport& report) {
  std::string text = "out of memory: the kernel killed ";
  text += report.victim ? fmt::format("{} (pid {}, {})", Printable(report.victim->name), report.victim->pid,
                                      FormatBytes(report.victim->memory_bytes))
                        : "a process";
  if (!report.owner.empty()) text += " of " + report.owner;
  if (report.inferred) {
    text += report.victim ? ", as inferred from the last sample" : ", as inferred: no sample caught it";
  }
  text += report.limit_bytes != 0 ? ". The sandbox's memory limit is " + FormatBytes(report.limit_bytes)
                                  : ". The sandbox has no memory limit of its own";
  text += fmt::format(" and its peak was {}.", FormatBytes(report.peak_bytes));
  std::vector<std::string> largest;
  for (const ProcessUsage& process : report.largest) {
    largest.push_back(fmt::format("{} {}", Printable(process.name), FormatBytes(process.memory_bytes)));
  }
  if (!largest.empty()) text += fmt::format(" Largest just before: {}.", Join(largest, ", "));
  if (report.peak_bytes < report.limit_bytes / 2)
    return text +
           " With so low a peak, what ran out was probably the machine's memory, or a limit on all "
           "sandboxes.";
  return text + " Use less memory, or raise resources.memory.";
}

daemon::Exit Explain(const Ending& ending, const Circumstances& circumstances) {
  daemon::Exit exit{.code = CodeOf(ending.death), .signal = SignalOf(ending.death), .oom = circumstances.oom};
  exit.reason = exit.signal != 0 ? Reason::kSignal : Reason::kExit;
  std::string what = exit.signal != 0 ? "was ended by " + SignalName(exit.signal)
                                      : fmt::format("exited with code {}", exit.code);
  const bool failed = exit.code != 0;
  const bool was_victim = exit.oom && !exit.oom->inferred;
  // A program may handle a signal and go on, so one that was only passed on must match the outcome.
  const int sent = ending.cause ? ending.cause->signal : 0;
  const bool obeyed = ending.cause && (exit.code == 128 + sent || (sent == SIGTERM && !failed));

  if (obeyed && !was_victim) {
    exit.reason = ending.cause->reason;
    what = ending.cause->what;
  } else if (failed && exit.oom && circumstances.oom_was_recent) {
    exit.reason = Reason::kOom;
  } else if (ending.death.keeper_lost) {
    what = "was killed, because something killed the process that kept track of it";
  } else if (failed && circumstances.pids_limit) {
    exit.reason = Reason::kPidsLimit;
    what += fmt::format(
        " while the sandbox was at its pids limit of {} processes and threads, which is the likely cause. "
        "Start fewer, or raise resources.pids",
        *circumstances.pids_limit);
  }
  if (exit.reason != Reason::kExit || failed || exit.oom) exit.message = ending.owner + " " + what;
  if (exit.oom) exit.message += "; " + Describe(*exit.oom);
  return exit;
}

Duration NextSampleDelay(uint64_t used_bytes, uint64_t limit_bytes, Duration quiet_for) {
  constexpr Duration kShortest{5};
  constexpr Duration kAtTheBrink{100};
  constexpr Duration kLongest{1000};
  // About the rate at which one process can fault in fresh pages.
  constexpr uint64_t kBytesPerMillisecond = 2 * 1024 * 1024;
  if (limit_bytes == 0) return kLongest;
  // A look takes memory itself, and one in the moment of a kill could bring on a second.
  if (used_bytes > limit_bytes / 8 * 7) return std::clamp(quiet_for / 16, kAtTheBrink, kLongest);
  const Duration until_full((limit_bytes - std::min(used_bytes, limit_bytes)) / kBytesPerMillisecond);
  return std::clamp(std::max(until_full / 4, quiet_for / 16), kShortest, kLongest);
}

}  // namespace nimbus::sandboxd
