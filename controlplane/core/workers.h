#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace nimbus {

// Threads for work that blocks. They are started as they are needed.
class Workers {
 public:
  Workers(size_t max_threads, size_t max_waiting) : max_threads_(max_threads), max_waiting_(max_waiting) {}
  // Finishes all that was submitted.
  ~Workers();

  // False if too much is waiting already.
  [[nodiscard]] bool Submit(std::function<void()> work);

  bool idle() const;

 private:
  void Work();

  const size_t max_threads_;
  const size_t max_waiting_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> waiting_;
  std::vector<std::thread> threads_;
  size_t busy_ = 0;
  bool stopping_ = false;
};

}  // namespace nimbus
