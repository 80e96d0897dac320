#include "controlplane/core/periodic.h"

#include <condition_variable>

#include "common/base/log.h"

namespace nimbus {

std::jthread Repeat(Duration pause, std::function<Result<>()> job) {
  return std::jthread([pause, job = std::move(job)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopped;
    std::string last_error;
    while (!stop.stop_requested()) {
      const Result<> done = job();
      const std::string error = done ? "" : done.error().message;
      if (!done && error != last_error) log::Warning("{}", error);
      last_error = error;
      stopped.wait_for(lock, stop, pause, [] { return false; });
    }
  });
}

}  // namespace nimbus
