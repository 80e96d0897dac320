// Quantities as Kubernetes writes them, and durations as Go does.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/clock.h"
#include "common/base/result.h"

namespace nimbus {

// "512M", "1.5Gi", "4096": a whole number of bytes, or of anything else. Rounds up.
Result<uint64_t> ParseQuantity(std::string_view text);

// "500m", "2", "0.25": thousandths of a core.
Result<uint64_t> ParseMillicores(std::string_view text);

// "90s", "1h30m", "250ms", "7d". A bare number is refused, 0 aside, since its unit would be a guess.
Result<Duration> ParseDuration(std::string_view text);

// Both are exact, and are read back by the functions above.
std::string FormatQuantity(uint64_t value);
std::string FormatDuration(Duration duration);

// Rounded, for people: "63.5 MiB".
std::string FormatBytes(uint64_t bytes);

}  // namespace nimbus
