// Where sandboxes run. Every call blocks, and may be made from any thread.
//
// The kind of an error says whose fault it is:
//   kInvalid    the namespace's, such as an image that does not exist. Trying again changes nothing.
//   kExhausted  nobody's: our own rate limit, or one that the engine sets for us.
//   kTimeout    unknown: the request went out and no answer came. Something may have been made, or yet be.
//   any other   the provider's, confirmed. Another provider may do better.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/base/address.h"
#include "controlplane/providers/images/reference.h"
#include "controlplane/providers/termination.h"
#include "proto/daemon/daemon.h"
#include "proto/namespace/namespace.h"
#include "proto/proxy/proxy_control.h"

namespace nimbus {

// A spool, and the records that a proxy adds whatever the room.
inline constexpr size_t kMaxSalvagedBytes = 2 * kMaxSpoolBytes;

// An image whose content can no longer change.
struct PinnedImage {
  std::string digest;
  std::string location;  // Where the provider finds it.
  daemon::ImageDefaults defaults;
  std::string warning;  // For whoever applies it. It is not stored.
};

// Told what a long job is doing, in words for a person, and then nothing once it is over. The default
// tells nobody, so there is always something to call.
struct Progress : std::function<void(const std::string&)> {
  using function::function;
  Progress() : function([](const std::string&) {}) {}
};

struct SandboxPlan {
  std::string id;
  PinnedImage image;
  Resources resources;
  std::string token_sha256;        // Of sandboxd's access token.
  std::string control_public_key;  // The proxy takes policies signed with this key.
};

// The value of its proxy's --cpu-limit: as much as the sandbox itself may use.
inline std::string ProxyCpuLimit(const SandboxPlan& plan) {
  return std::to_string(std::max<uint64_t>(plan.resources.millicores, 100));
}

// How to reach a sandbox.
struct Placement {
  SocketAddress daemon;
  SocketAddress proxy;
  ProxyIdentity identity;  // Read before any of the workload ran.
};

class Provider {
 public:
  virtual ~Provider() = default;

  // Unique among a server's providers.
  virtual std::string name() const = 0;

  // A line about the engine if it can run sandboxes, and otherwise an error that says how to mend it.
  virtual Result<std::string> Diagnose() = 0;

  // A warning for each of these limits that it cannot enforce. Asks no engine.
  virtual std::vector<std::string> Unenforced(const Resources& /*resources*/) const { return {}; }

  // The result is for this provider alone.
  Result<PinnedImage> Pin(std::string_view reference, const Progress& progress);

  // Starts an idle sandboxd behind a proxy that has no policy yet. After a failure, call Destroy.
  virtual Result<Placement> Create(const SandboxPlan& plan) = 0;

  // Why the sandbox has ended, or nothing while it runs. It has ended also if its proxy is gone for good.
  virtual Result<std::optional<Termination>> Inspect(const std::string& id) = 0;

  // Asks sandboxd to shut down, and waits for that at most `grace`. The proxy stays up, to be drained.
  virtual void StopWorkload(const std::string& id, Duration grace) = 0;

  // The whole audit records from byte `offset` on that a proxy which is gone for good has left behind.
  virtual Result<std::string> SalvageAudit(const std::string& id, uint64_t offset) = 0;

  // Removes all of the sandbox. Succeeds also when there is nothing to remove.
  virtual Result<> Destroy(const std::string& id) = 0;

  // The ids of what Create has made for this owner and Destroy has not removed. Those of the last minute may
  // be missing.
  virtual Result<std::vector<std::string>> List() = 0;

 private:
  virtual Result<PinnedImage> PinImage(const ImageReference& image, const Progress& progress) = 0;
};

}  // namespace nimbus
