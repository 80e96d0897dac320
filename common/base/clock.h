#pragma once

#include <chrono>
#include <string>

namespace nimbus {

using Duration = std::chrono::milliseconds;
using WallTime = std::chrono::time_point<std::chrono::system_clock, Duration>;

WallTime WallNow();

// A moment that the setting of the wall clock does not move.
class Deadline {
 public:
  explicit Deadline(Duration from_now) : end_(std::chrono::steady_clock::now() + from_now) {}

  // Never zero, so that it can be a timeout.
  Duration left() const;
  bool passed() const { return std::chrono::steady_clock::now() >= end_; }

 private:
  std::chrono::steady_clock::time_point end_;
};

// RFC 3339 in UTC, with milliseconds: 2026-01-02T03:04:05.678Z.
std::string FormatTime(WallTime time);

}  // namespace nimbus
