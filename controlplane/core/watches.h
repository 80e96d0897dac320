// Lets a caller wait for a sandbox to change without taking a thread. Calls may come from any thread.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "controlplane/store/store.h"

namespace nimbus {

class Watches;

// Rings once, when the sandbox may have changed. Destroying it ends the wait.
class Watch {
 public:
  Watch(Watches& watches, const SandboxRecord& seen, WallTime now);
  Watch(const Watch&) = delete;
  ~Watch();

  const std::string& sandbox() const { return sandbox_; }

  // `on_ring` must not block. It is called on any thread, or at once if the watch has rung already.
  void Then(std::function<void()> on_ring);

 private:
  friend class Watches;

  // All of a row that anybody waits for.
  struct Stage {
    api::State state;
    int64_t lease_epoch;
    bool stuck;

    static Stage Of(const SandboxRecord& record);
    bool operator==(const Stage&) const = default;
  };

  void Ring();
  bool IsDue(const SandboxRecord& record, WallTime now) const;

  Watches& watches_;
  const std::string sandbox_;
  const Stage seen_;
  const WallTime began_;
  std::list<Watch*>::iterator place_;
  std::function<void()> on_ring_;
  bool rung_ = false;
};

class Watches {
 public:
  // For a change that this replica has made.
  void Ring(const std::string& sandbox);

  // Finds the changes of other replicas, in one query however many wait. It passes over a sandbox that
  // `finishing` says this replica is about to ring for. If the store is away, all watches ring. So does one
  // that has long waited for a sandbox whose lease nobody takes.
  void Poll(Store& store, WallTime now, const std::function<bool(const SandboxRecord&)>& finishing);

  size_t size() const;

 private:
  friend class Watch;

  mutable std::mutex mutex_;
  std::map<std::string, std::list<Watch*>> by_sandbox_;
};

}  // namespace nimbus
