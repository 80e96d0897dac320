// What the docker and kubernetes providers and nimbus-sidecar agree on.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "controlplane/providers/process.h"
#include "controlplane/providers/provider.h"
#include "proto/proxy/network_flags.h"

namespace nimbus::sidecar {

inline constexpr char kProgram[] = "/usr/bin/nimbus-sidecar";

// Volumes. The first is the sidecar's alone. It fills the second, which the workload gets read-only.
inline constexpr char kStateMount[] = "/state";
inline constexpr char kRuntimeMount[] = "/runtime";
inline constexpr char kWorkloadRuntimeMount[] = "/.nimbus";
inline constexpr char kProxyState[] = "/state/proxy";

// The files of the network flags travel in these variables, as base64.
inline constexpr char kHostsVariable[] = "NIMBUS_HOSTS";
inline constexpr char kOriginCaVariable[] = "NIMBUS_ORIGIN_CA";
inline constexpr char kUpstreamVariable[] = "NIMBUS_UPSTREAM_PROXY";

inline constexpr unsigned kProxyUser = 65532;
inline constexpr uint64_t kMemoryBytes = 256 << 20;
// For the rules and the mark, and for handing the proxy its user and its folder.
inline constexpr const char* kCapabilities[] = {"NET_ADMIN", "CHOWN", "DAC_OVERRIDE", "SETUID", "SETGID"};

// Labels of containers and pods.
inline constexpr char kOwnerLabel[] = "nimbus-owner";
inline constexpr char kSandboxLabel[] = "nimbus-sandbox";

// What is the same for all sandboxes of one provider.
struct Setup {
  static Result<Setup> Make(const NetworkFlags& network, const std::string& owner);

  // `stage` is one of those that main.cc describes.
  CommandLine Command(const char* stage, const SandboxPlan& plan) const;

  std::string owner;  // Fit for a label.
  Environment env;
  CommandLine flags;
};

CommandLine SandboxdCommand(const SandboxPlan& plan);

// One line. Decode finds it among others.
std::string EncodeIdentity(const ProxyIdentity& identity);
std::optional<ProxyIdentity> DecodeIdentity(std::string_view output);

Placement PlaceAt(const IpAddress& address, ProxyIdentity identity);

// What a container's end means for its sandbox. An engine says `oom_killed` also if an earlier victim was
// some other process.
Termination WorkloadEnded(int exit_code, bool oom_killed);
Termination SidecarEnded(int exit_code, bool oom_killed);

}  // namespace nimbus::sidecar
