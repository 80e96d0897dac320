#pragma once

#include <string>

namespace nimbus {

// Why a sandbox ended.
struct Termination {
  std::string reason;  // One of the words below.
  std::string message;
};

namespace termination {
inline constexpr char kDeleted[] = "deleted";
inline constexpr char kExpired[] = "expired";
inline constexpr char kIdle[] = "idle";
inline constexpr char kRetired[] = "retired";  // Of a warm sandbox that nobody claimed.
inline constexpr char kStartFailed[] = "start_failed";
inline constexpr char kProviderFailed[] = "provider_failed";
inline constexpr char kInterrupted[] = "interrupted";  // While it started, it fell silent or its server went.
inline constexpr char kExited[] = "exited";
inline constexpr char kOutOfMemory[] = "out_of_memory";
inline constexpr char kOutOfDisk[] = "out_of_disk";
inline constexpr char kEvicted[] = "evicted";
inline constexpr char kProxyLost[] = "proxy_lost";
inline constexpr char kLost[] = "lost";  // The provider no longer has it.
}  // namespace termination

}  // namespace nimbus
