// When each sandbox is next checked. The store can rebuild all of it, so no call fails and nothing is
// durable. Calls may come from any thread.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "common/base/result.h"

namespace nimbus {

// A sandbox has two entries: its id for sandboxd, and the id with this suffix for its proxy. They are apart
// so that a sandboxd which never answers cannot hold up its audit log or a revocation.
inline constexpr std::string_view kProxyCheck = "/proxy";
inline std::vector<std::string> ChecksOf(const std::string& id) {
  return {id, id + std::string(kProxyCheck)};
}

class CheckQueue {
 public:
  // A replica that dies between starting a sandbox and adding it here is made up for after this long.
  static constexpr Duration kRebuildInterval = std::chrono::seconds(30);

  virtual ~CheckQueue() = default;

  // Those that are there already keep their time.
  virtual void Add(const std::vector<std::string>& entries, WallTime when) = 0;
  // Does nothing if it is not there.
  virtual void Move(const std::string& entry, WallTime when) = 0;
  virtual void Remove(const std::string& entry) = 0;

  // Gives those that are due, the longest overdue first, and moves them to `next` in the same step. So each
  // goes to one replica, and comes again whatever becomes of that one.
  virtual std::vector<std::string> Take(WallTime now, WallTime next, size_t limit) = 0;

  // Tells one caller to add every sandbox: at first, after the queue lost its content, and now and then.
  virtual bool TakeRebuild(WallTime now) = 0;

  // For operators.
  virtual std::string Describe() = 0;
};

// In this process's memory.
std::unique_ptr<CheckQueue> MakeEmbeddedQueue();

// Shared by all who give the same `name`. While Redis is away, each falls back on an embedded queue.
// `url` is redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE] or unix:PATH, and no error repeats it.
Result<std::unique_ptr<CheckQueue>> MakeRedisQueue(const std::string& url, const std::string& name);

}  // namespace nimbus
