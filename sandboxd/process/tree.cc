#include "sandboxd/process/tree.h"

#include <fcntl.h>

#include <csignal>
#include <set>

#include "sandboxd/system/process_table.h"

namespace nimbus::sandboxd {
namespace {

constexpr Duration kKillInterval{50};
constexpr int kMaxFreezeRounds = 8;

}  // namespace

Result<std::unique_ptr<ProcessTree>> ProcessTree::Start(Loop& loop, const Program& program,
                                                        const StandardStreams& streams,
                                                        std::function<void()> on_change) {
  TRY_ASSIGN(Pipe reports, MakePipe());
  TRY_ASSIGN(const int keeper, StartKeeper(program, streams, reports.write.get()));
  return std::make_unique<ProcessTree>(loop, keeper, std::move(reports.read), std::move(on_change));
}

ProcessTree::ProcessTree(Loop& loop, int keeper, Fd reports, std::function<void()> on_change)
    : keeper_(keeper),
      on_change_(std::move(on_change)),
      reports_(std::move(reports)),
      watch_(loop, reports_.get(), [this](bool, bool) { OnReadable(); }),
      kill_again_(loop, [this] { KillAll(); }) {
  watch_.Want(true, false);
}

void ProcessTree::OnReadable() {
  KeeperReport report{};
  const ssize_t size = read(reports_.get(), &report, sizeof report);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (size != sizeof report) {
    OnKeeperLost();
    report.type = KeeperReport::Type::kEmpty;
  }
  report.text.back() = '\0';
  switch (report.type) {
    case KeeperReport::Type::kFailed:
      error_ = Error{report.text.data(), static_cast<Error::Kind>(report.value)};
      break;
    case KeeperReport::Type::kStarted:
      if (!error_) pid_ = report.value;
      if (early_signal_ != 0) Signal(early_signal_);
      break;
    case KeeperReport::Type::kEnded:
      death_ = Death{report.value, report.text.data(), report.peak_memory_bytes};
      break;
    case KeeperReport::Type::kEmpty:
      kill_again_.Stop();
      watch_.Close();
      reports_.Reset();
      break;
  }
  on_change_();
}

// A workload that is root can kill its keeper. Its session is then the only trace of the tree.
void ProcessTree::OnKeeperLost() {
  if (pid_ == 0) {
    if (!error_) error_ = Error{"cannot follow the process: it was killed as it began"};
    return;
  }
  const ProcessTable table = ProcessTable::Read();
  for (const ProcessInfo& process : table.all()) {
    if (process.session != pid_) continue;
    kill(process.pid, SIGKILL);
    for (const ProcessInfo* descendant : table.Descendants(process.pid)) kill(descendant->pid, SIGKILL);
  }
  if (!death_) death_ = Death{.status = SIGKILL, .keeper_lost = true};
}

void ProcessTree::Signal(int signal) {
  if (empty()) return;
  if (signal == SIGKILL) return KillAll();
  if (pid_ == 0) {
    early_signal_ = signal;
    return;
  }
  const ProcessTable table = ProcessTable::Read();
  for (const ProcessInfo* process : table.Descendants(keeper_)) kill(process->pid, signal);
}

// In a fork storm, each death makes room for a new process. So first stop them all, until no new one turns
// up.
void ProcessTree::KillAll() {
  std::set<int> stopped;
  for (int round = 0; round < kMaxFreezeRounds; ++round) {
    const size_t before = stopped.size();
    const ProcessTable table = ProcessTable::Read();
    std::set<int> groups;
    for (const ProcessInfo* process : table.Descendants(keeper_)) {
      if (!stopped.insert(process->pid).second) continue;
      kill(process->pid, SIGSTOP);
      // A group is signalled in one step, which no fork escapes. Before its setsid, a child is in sandboxd's.
      if (process->group > 1 && process->group != getpgrp()) groups.insert(process->group);
    }
    for (const int group : groups) kill(-group, SIGSTOP);
    if (stopped.size() == before) break;
  }
  for (const int pid : stopped) kill(pid, SIGKILL);
  kill(keeper_, SIGCONT);
  kill_again_.Start(kKillInterval);
}

}  // namespace nimbus::sandboxd
