#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>

namespace nimbus {

// The names of the work that some thread of this process is doing.
class IdSet {
 public:
  // The id stays in the set while any copy of this lives.
  using Hold = std::shared_ptr<void>;

  // Null if another thread holds `id`.
  Hold TryTake(const std::string& id) {
    const std::lock_guard lock(mutex_);
    if (!ids_.insert(id).second) return nullptr;
    return {this, [this, id](void*) {
              const std::lock_guard releasing(mutex_);
              ids_.erase(id);
            }};
  }

 private:
  std::mutex mutex_;
  std::set<std::string> ids_;
};

}  // namespace nimbus
