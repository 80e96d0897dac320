// Swaps the seals in a request for real secrets. No I/O.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/base/lru.h"
#include "egress-proxy/judge/destination.h"
#include "egress-proxy/limits.h"
#include "proto/policy/seal.h"
#include "proto/proxy/proxy_control.h"

namespace nimbus::egress {

struct OpenedSeal {
  Credential credential;
  std::vector<Secret> forms;  // The secret as it is, and as URLs and JSON would spell it.
};

// What happened to one request.
struct Swaps {
  std::optional<Refusal> refusal;  // Then the request must not be sent: it may be half swapped.
  // Each credential that was swapped in, or that caused the refusal.
  std::vector<std::shared_ptr<const OpenedSeal>> credentials;
  std::vector<Secret> basic_tokens;

  // All that must not come back. The views last as long as this does.
  std::vector<std::string_view> Forms() const;
};

class Unsealer {
 public:
  // With `listed_only`, a seal whose name has no current seal does not open.
  Unsealer(const Secret& seed, bool listed_only) : key_(seed), listed_only_(listed_only) {}

  const std::string& public_key() const { return key_.public_key(); }

  // Fails, and changes nothing, if one of them does not open.
  Result<> SetCurrent(const CurrentSeals& seals);

  // `head` is untrusted.
  Swaps Swap(http::RequestHead& head, const Destination& destination, WallTime now);

  // False once a credential has been revoked, or is no longer for that destination.
  bool StillHolds(const std::shared_ptr<const OpenedSeal>& used, const Destination& destination) const;

 private:
  class Pass;
  using Opened = std::shared_ptr<const OpenedSeal>;

  Opened Open(std::string_view seal);
  Opened CurrentFor(const Opened& presented) const;

  SealKey key_;
  bool listed_only_;
  Lru<Opened> opened_{kCachedSeals};  // Opening takes longer than all the rest of a request.
  std::map<std::string, Opened, std::less<>> current_;
};

}  // namespace nimbus::egress
