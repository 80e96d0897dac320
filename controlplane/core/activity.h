#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "controlplane/core/runtime.h"
#include "controlplane/store/store.h"

namespace nimbus {

// Keeps the idle time-out of the sandboxes that this replica's clients use from running out. Uses are
// gathered and stored together, so that a request costs no write.
class Activity {
 public:
  // The sandbox is in use while this lives.
  using Hold = std::shared_ptr<void>;

  Activity(Runtime& runtime, Store& store) : runtime_(runtime), store_(store) {}

  Hold Use(const SandboxRecord& record) {
    if (!record.idle_at) return nullptr;
    // The next flush could come too late. If this fails, that flush is all there is.
    if (*record.idle_at < runtime_.Now() + kMargin)
      std::ignore = store_.Touch({record.id}, runtime_.Now() + kMargin);
    const std::lock_guard lock(mutex_);
    Hold& hold = holds_[record.id];
    if (!hold) hold = std::make_shared<char>();
    return hold;
  }

  // To be called every second.
  Result<> Flush() {
    std::vector<std::string> ids;
    {
      const std::lock_guard lock(mutex_);
      for (const auto& [id, hold] : holds_) ids.push_back(id);
      std::erase_if(holds_, [](const auto& entry) { return entry.second.use_count() == 1; });
    }
    return ids.empty() ? Result<>() : store_.Touch(ids, runtime_.Now() + kMargin);
  }

 private:
  // Covers the time until the next flush, however short the time-out is.
  static constexpr Duration kMargin = std::chrono::seconds(2);

  Runtime& runtime_;
  Store& store_;
  std::mutex mutex_;
  std::map<std::string, Hold> holds_;
};

}  // namespace nimbus
