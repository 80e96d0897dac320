#include "controlplane/core/workers.h"

namespace nimbus {
namespace {

constexpr std::chrono::minutes kLongestIdleThread{1};

}  // namespace

Workers::~Workers() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  threads_.clear();
  ended_.clear();
}

bool Workers::Submit(std::function<void()> work) {
  {
    const std::lock_guard lock(mutex_);
    if (busy_ + waiting_.size() >= max_threads_ + max_waiting_) return false;
    if (busy_ + waiting_.size() >= threads_.size() && threads_.size() < max_threads_) StartThread();
    if (threads_.empty()) return false;
    waiting_.push_back(std::move(work));
  }
  changed_.notify_one();
  return true;
}

bool Workers::idle() const {
  const std::lock_guard lock(mutex_);
  return busy_ == 0 && waiting_.empty();
}

// At the system's limit on threads, the work waits for those that there are.
void Workers::StartThread() {
  const auto place = threads_.emplace(threads_.end());
  try {
    *place = std::jthread([this, place] { Work(place); });
  } catch (const std::system_error&) {
    threads_.erase(place);
  }
}

void Workers::Work(Threads::iterator self) {
  std::unique_lock lock(mutex_);
  while (true) {
    if (!changed_.wait_for(lock, kLongestIdleThread, [this] { return stopping_ || !waiting_.empty(); })) {
      ended_.clear();
      ended_.splice(ended_.end(), threads_, self);
    }
    if (waiting_.empty()) return;
    std::function<void()> work = std::move(waiting_.front());
    waiting_.pop_front();
    ++busy_;
    lock.unlock();
    work();
    work = nullptr;
    lock.lock();
    --busy_;
  }
}

}  // namespace nimbus
