#pragma once

#include <string_view>

namespace nimbus::egress {

enum class Protocol { kUndecided, kTls, kHttp1, kHttp2, kOther };

// What a client is speaking, from its first bytes. It is decided within 8 KiB.
[[nodiscard]] Protocol Sniff(std::string_view start);

}  // namespace nimbus::egress
