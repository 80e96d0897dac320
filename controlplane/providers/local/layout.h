// What the local provider and a sandbox's keeper agree on.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "controlplane/providers/process.h"

namespace nimbus::local {

// Covered by each keeper in its own mount namespace. It is outside the data folder, which is closed to the
// sandbox's mapped root.
inline const std::string kMountPoint = "/run/nimbus/mounts";
inline const std::string kRootfs = kMountPoint + "/rootfs";
inline const std::string kWritable = kMountPoint + "/writable";
inline const std::string kUserNamespace = kMountPoint + "/users";

inline constexpr uint32_t kIdsPerSandbox = 65536;
inline constexpr std::string_view kSandboxAddress = "198.18.0.2";
inline constexpr std::string_view kResolverAddress = "198.18.0.1";

// The descriptors that a keeper starts with.
enum KeeperFd : int {
  kStatusFd = 3,  // It writes kKeeperReady or an error, and closes this.
  kControlFd,     // SandboxFolder::control.
  kIdLeaseFd,     // Reserves the sandbox's user ids while it is open.
  kLifelineFd,    // The sandbox ends when this pipe closes. /dev/null for one that outlives its creator.
};
inline constexpr std::string_view kKeeperReady = "ready";

enum class KeeperOrder : char { kStopWorkload = 's', kDestroy = 'd' };

struct DiskPlan {
  uint64_t bytes = 0;      // resources.disk, or zero.
  uint64_t reserve = 0;    // Of the data folder's disk.
  bool allocated = false;  // All of `bytes` is taken from that disk at once.

  // Without a size and without a reserve, the sandbox writes straight to its folder.
  bool has_file_system() const { return bytes != 0 || reserve != 0; }
};

// Everything on the host that belongs to one sandbox.
struct SandboxFolder {
  std::string path;

  std::string id() const { return path.substr(path.rfind('/') + 1); }

  // A FIFO for KeeperOrders. The keeper is its only reader, so it also tells whether the keeper lives.
  std::string control() const { return path + "/control"; }
  // Appears when sandboxd has ended: a termination reason, a line end and a message.
  std::string ending() const { return path + "/ending"; }
  std::string daemon_socket() const { return path + "/sandboxd.sock"; }
  std::string proxy_socket() const { return path + "/proxy.sock"; }
  std::string proxy_state() const { return path + "/proxy"; }
  // Names the OCI runtime, which is runc or takes its arguments.
  std::string runtime() const { return path + "/runtime"; }
  // ProviderOptions::owner, if a server made it.
  std::string owner() const { return path + "/owner"; }
  std::string disk() const { return path + "/disk"; }
  std::string log() const { return path + "/keeper.log"; }

  // The log as part of an error message. Empty if it cannot be read.
  std::string PrintableLog() const;

  CommandLine Runc(const CommandLine& arguments) const;

  // Removes the container's cgroups and the folder, once its processes are gone.
  Result<> Remove() const;
};

}  // namespace nimbus::local
