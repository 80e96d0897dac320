#include "common/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdlib>

#include "common/base/text.h"

namespace nimbus::log {
namespace {

spdlog::logger& Logger() {
  static spdlog::logger logger("nimbus", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  return logger;
}

}  // namespace

void Start(std::string_view program) {
  Logger().set_pattern(fmt::format("%Y-%m-%dT%H:%M:%S.%eZ {} %l: %v", program),
                       spdlog::pattern_time_type::utc);
  const char* name = std::getenv("NIMBUS_LOG");
  const auto level = spdlog::level::from_str(name != nullptr ? name : "info");
  Logger().set_level(level == spdlog::level::off ? spdlog::level::info : level);
}

void Write(Level level, std::string_view message) {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                   spdlog::level::warn, spdlog::level::err};
  const auto mapped = kLevels[static_cast<int>(level)];
  if (Logger().should_log(mapped)) Logger().log(mapped, spdlog::string_view_t(Printable(message)));
}

}  // namespace nimbus::log
