#include "common/base/clock.h"

#include <fmt/core.h>

#include <ctime>

namespace nimbus {

WallTime WallNow() { return std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now()); }

Duration Deadline::left() const {
  return std::max(Duration(1), std::chrono::ceil<Duration>(end_ - std::chrono::steady_clock::now()));
}

std::string FormatTime(WallTime time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  const time_t whole = seconds.time_since_epoch().count();
  tm parts{};
  gmtime_r(&whole, &parts);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", parts.tm_year + 1900, parts.tm_mon + 1,
                     parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec, (time - seconds).count());
}

}  // namespace nimbus
