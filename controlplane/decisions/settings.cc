#include "controlplane/decisions/settings.h"

#include "common/base/text.h"
#include "proto/reader/units.h"

namespace nimbus {

Result<double> ParseNumber(std::string_view text, double least, double most) {
  double number = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  if (parsed.ec == std::errc() && parsed.ptr == text.data() + text.size() && number >= least &&
      number <= most)
    return number;
  return Fail(Error::kInvalid, "{} is not a number from {:g} to {:g}", Quoted(text), least, most);
}

Result<bool> SetRouting(std::string_view name, std::string_view value, RouteSettings& routing) {
  constexpr double kLargest = 100000;
  if (name == "weight") {
    TRY_ASSIGN(routing.weight, ParseNumber(value, 0, kLargest));
  } else if (name == "createsPerSecond") {
    TRY_ASSIGN(routing.creates_per_second, ParseNumber(value, 0.01, kLargest));
  } else if (name == "maxStarting") {
    TRY_ASSIGN(routing.max_starting, ParseNumber(value, 1, kLargest));
  } else if (name == "slowAfter") {
    TRY_ASSIGN(routing.slow_after, ParseDuration(value));
    if (routing.slow_after <= Duration()) return Fail(Error::kInvalid, "it must be above zero");
  } else {
    return false;
  }
  return true;
}

}  // namespace nimbus
