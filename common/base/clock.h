#pragma once

#include <chrono>
#include <string>

namespace nimbus {

using Duration = std::chrono::milliseconds;
using WallTime = std::chrono::time_point<std::chrono::system_clock, Duration>;

WallTime WallNow();

// RFC 3339 in UTC, with milliseconds: 2026-01-02T03:04:05.678Z.
std::string FormatTime(WallTime time);

}  // namespace nimbus
