#pragma once

#include <functional>
#include <thread>

#include "common/base/clock.h"
#include "common/base/result.h"

namespace nimbus {

// A thread that does one job again and again, so that nothing else can delay it. It logs each new failure.
std::jthread Repeat(Duration pause, std::function<Result<>()> job);

}  // namespace nimbus
