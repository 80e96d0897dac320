// Runs many blocking tasks on one thread, in virtual time. The seed alone decides their order.
#pragma once

#include <ucontext.h>

#include <functional>
#include <map>
#include <memory>
#include <random>

#include "common/base/clock.h"

namespace nimbus::schedules {

class Scheduler {
 public:
  explicit Scheduler(uint64_t seed);
  ~Scheduler();

  void Spawn(std::function<void()> task);
  // Returns when all tasks have.
  void Run();

  // For a task: lets the others run.
  void Sleep(Duration time);
  void SleepUntil(const std::function<bool()>& condition, Duration poll);

  Duration now() const { return now_; }
  // From 0 to `most`.
  int64_t Draw(int64_t most) { return static_cast<int64_t>(random_() % (most + 1)); }
  bool OneIn(int64_t count) { return count > 0 && Draw(count - 1) == 0; }

 private:
  struct Fiber;

  static void Enter();
  void Queue(std::unique_ptr<Fiber> fiber, Duration delay);
  void SwitchBack(bool for_good);

  std::mt19937_64 random_;
  Duration now_{};
  std::multimap<std::pair<Duration, uint64_t>, std::unique_ptr<Fiber>> waiting_;
  std::unique_ptr<Fiber> running_;
  ucontext_t main_{};
};

}  // namespace nimbus::schedules
