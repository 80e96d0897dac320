// A running program and all its descendants, as sandboxd sees them through their keeper.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "common/io/files.h"
#include "common/io/loop.h"
#include "sandboxd/process/diagnosis.h"
#include "sandboxd/process/keeper.h"

namespace nimbus::sandboxd {

// Destroying it leaves the processes running.
class ProcessTree {
 public:
  static Result<std::unique_ptr<ProcessTree>> Start(Loop& loop, const Program& program,
                                                    const StandardStreams& streams,
                                                    std::function<void()> on_change);
  ProcessTree(Loop& loop, int keeper, Fd reports, std::function<void()> on_change);

  int keeper() const { return keeper_; }
  // That of the main process; 0 until it has begun.
  int pid() const { return pid_; }
  // Why the program could not begin, or what its function returned.
  const std::optional<Error>& error() const { return error_; }
  const std::optional<Death>& death() const { return death_; }
  // No process is left. There is then an error or a death.
  bool empty() const { return !reports_; }

  // Signals every process. SIGKILL is repeated until none is left. Nothing forks, so it works at the pids
  // limit.
  void Signal(int signal);

 private:
  void OnReadable();
  void OnKeeperLost();
  void KillAll();

  int keeper_;
  int pid_ = 0;
  int early_signal_ = 0;
  std::optional<Error> error_;
  std::optional<Death> death_;
  std::function<void()> on_change_;
  Fd reports_;
  FdWatch watch_;
  Timer kill_again_;
};

}  // namespace nimbus::sandboxd
