#pragma once

#include <cstdint>

#include "common/base/result.h"
#include "common/io/fd.h"

namespace nimbus::sandboxd {

// Connects to 127.0.0.1 or else ::1, since servers that bind "localhost" choose either.
Result<Fd> DialLoopback(uint16_t port);

}  // namespace nimbus::sandboxd
