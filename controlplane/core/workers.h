#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

namespace nimbus {

// Runs work that blocks, whatever other lanes are doing. Destroying it finishes all that was submitted.
class Lane {
 public:
  virtual ~Lane() = default;

  // False if too much is waiting already.
  [[nodiscard]] virtual bool Submit(std::function<void()> work) = 0;
  virtual bool idle() const = 0;
};

// A lane of threads. They are started as they are needed, and end after a minute without work.
class Workers final : public Lane {
 public:
  Workers(size_t max_threads, size_t max_waiting) : max_threads_(max_threads), max_waiting_(max_waiting) {}
  ~Workers() override;

  [[nodiscard]] bool Submit(std::function<void()> work) override;
  bool idle() const override;

 private:
  using Threads = std::list<std::jthread>;

  void StartThread();
  void Work(Threads::iterator self);

  const size_t max_threads_;
  const size_t max_waiting_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> waiting_;
  size_t busy_ = 0;
  bool stopping_ = false;
  Threads threads_;
  Threads ended_;  // The last to have ended by itself, which the next one joins.
};

}  // namespace nimbus
