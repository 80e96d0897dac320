// All that the core takes from outside, apart from its store and its providers: time, chance, threads and
// the way to a sandbox. A test puts its own in its place, and so decides what happens in which order.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>

#include "controlplane/core/workers.h"
#include "controlplane/sandbox/link.h"

namespace nimbus {

// No lock may be held across a call that blocks, except the one that is given to Wait.
class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual WallTime Now();
  virtual Duration Uptime();
  // In [0, 1).
  virtual double Random();
  // For a sandbox or a replica.
  virtual std::string NewId();

  virtual std::unique_ptr<Lane> MakeLane(size_t max_threads, size_t max_waiting);
  // Returns after `limit` at the latest, and may do so without having been notified.
  virtual void Wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock, Duration limit);
  virtual void Sleep(Duration time);

  virtual SandboxLink Connect(const std::string& id, const Placement& placement, const Keyring& keys);

  Pause pause() {
    return [this](Duration time) { Sleep(time); };
  }
};

}  // namespace nimbus
