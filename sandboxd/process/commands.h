// The commands that clients have started: all that still have processes, and the latest that have ended.
#pragma once

#include <list>
#include <memory>

#include "sandboxd/process/job.h"
#include "sandboxd/process/settings.h"

namespace nimbus::sandboxd {

class Commands {
 public:
  static constexpr size_t kMaxRunning = 1024;
  static constexpr size_t kMaxEnded = 64;
  static constexpr size_t kMaxEndedBytes = 2 * OutputLog::kCapacity;

  struct Command {
    daemon::StartRequest request;
    std::shared_ptr<Job> job;
    bool reported = false;
  };

  Commands(Loop& loop, Monitor& monitor, EventLog& events);

  Result<std::shared_ptr<Job>> Start(const Settings& settings, daemon::StartRequest request,
                                     std::string_view user, Duration timeout,
                                     std::optional<StandardStreams> streams = {});

  // The latest that matches, whether or not it has ended.
  Result<std::shared_ptr<Job>> Find(const daemon::Selector& selector) const;

  const std::list<Command>& all() const { return commands_; }

  // Refuses new commands, asks the running ones to end, and soon kills them.
  void Shutdown();
  size_t running() const;
  const Notifier& changed() const { return changed_; }

 private:
  void Sweep();
  void StopAll(int signal);

  Loop& loop_;
  Monitor& monitor_;
  EventLog& events_;
  std::list<Command> commands_;  // Latest first.
  bool shutting_down_ = false;
  Notifier changed_;
  Task sweep_;
  Timer grace_;
};

}  // namespace nimbus::sandboxd
