// Logging to stderr. Each message is one printable line, whatever its arguments hold.
#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace nimbus::log {

enum class Level { kDebug, kInfo, kWarning, kError };

// Names the program in each line, and takes the level from NIMBUS_LOG (debug, info, warning, error).
void Start(std::string_view program);

void Write(Level level, std::string_view message);

template <typename... Args>
void Debug(fmt::format_string<Args...> format, Args&&... args) {
  Write(Level::kDebug, fmt::format(format, std::forward<Args>(args)...));
}
template <typename... Args>
void Info(fmt::format_string<Args...> format, Args&&... args) {
  Write(Level::kInfo, fmt::format(format, std::forward<Args>(args)...));
}
template <typename... Args>
void Warning(fmt::format_string<Args...> format, Args&&... args) {
  Write(Level::kWarning, fmt::format(format, std::forward<Args>(args)...));
}
template <typename... Args>
void Error(fmt::format_string<Args...> format, Args&&... args) {
  Write(Level::kError, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace nimbus::log
