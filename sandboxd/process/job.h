// One run of a command, service or health check: its processes, its streams and how it ended.
#pragma once

#include <list>
#include <memory>
#include <optional>

#include "sandboxd/process/monitor.h"
#include "sandboxd/process/pipes.h"

namespace nimbus::sandboxd {

// Destroying it kills what is left of its processes.
class Job {
 public:
  struct Options {
    std::string name;  // For reports: that of the service, or else of the program.
    bool is_service = false;
    std::optional<daemon::TerminalSize> terminal;
    bool open_stdin = false;
    Duration timeout{};  // 0 for none.
    std::shared_ptr<OutputLog> log = std::make_shared<OutputLog>();
    // Called at any change below. It must not destroy the job.
    std::function<void()> on_change;
    // Someone else's, which it takes in place of pipes to its log.
    std::optional<StandardStreams> streams;
  };

  static Result<std::unique_ptr<Job>> Start(Loop& loop, Monitor& monitor, const Program& program,
                                            Options options);
  ~Job();

  // 0 until the program has begun.
  int pid() const { return tree_->pid(); }
  // Why it never will.
  const std::optional<Error>& error() const { return tree_->error(); }
  // Set when the main process has died.
  const std::optional<daemon::Exit>& exit() const { return exit_; }
  // It has died, and all its output is in the log.
  bool complete() const;
  // Its descendants have died too.
  bool gone() const { return tree_->empty(); }

  // Its readers also hear of the changes above.
  OutputLog& log() { return *options_.log; }
  // Null if stdin was never open.
  InputPipe* input() { return input_ ? &*input_ : nullptr; }

  void CloseInput();
  Result<> Resize(daemon::TerminalSize size);

  // Signals all its processes, and remembers why.
  void Stop(StopCause cause);

 private:
  Job(Loop& loop, Options options);
  void OnTreeChange();
  void Changed();

  Options options_;
  std::list<OutputPipe> outputs_;
  std::optional<InputPipe> input_;
  std::unique_ptr<ProcessTree> tree_;
  std::optional<Monitor::Watch> watch_;
  std::optional<StopCause> cause_;
  std::optional<daemon::Exit> exit_;
  Timer deadline_;
};

}  // namespace nimbus::sandboxd
