// Sealed credentials: "[prefix]nbs1_" and base64url. Only the proxy that holds the seal key can open one.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/clock.h"
#include "common/base/crypto.h"
#include "proto/policy/host.h"
#include "proto/reader/reader.h"

namespace nimbus {

inline constexpr std::string_view kSealMarker = "nbs1_";
inline constexpr size_t kMaxSecretBytes = 8192;
inline constexpr size_t kMaxSealBytes = 24 * 1024;

// Where a credential may go: one entry of a namespace's `credentials`.
struct CredentialScope {
  HostSet hosts;
  std::vector<std::string> headers = {"Authorization", "X-Api-Key"};
  std::vector<std::string> query;
  std::string prefix;
  bool in_path = false;
  bool aws = false;  // It signs requests, and so has none of the places above.
};

CredentialScope ReadCredentialScope(const Node& object);
Json ToJson(const CredentialScope& scope);

// What a seal holds.
struct Credential {
  std::string name;
  CredentialScope scope;
  Secret secret;
  std::optional<WallTime> expires;
};

// Refuses what cannot stand in a header. The error never shows the secret.
Result<> CheckSecret(const Secret& secret);

// The parts of KEY_ID:SECRET_KEY[:SESSION_TOKEN], which last as long as the secret.
struct AwsKey {
  std::string_view id;
  std::string_view secret_key;
  std::string_view session_token;
};
Result<AwsKey> ParseAwsKey(const Secret& secret);

// `public_key` is 32 raw bytes.
Result<std::string> Seal(const Credential& credential, std::string_view public_key);

class SealKey {
 public:
  explicit SealKey(const Secret& seed);

  const std::string& public_key() const { return public_key_; }

  // `seal` is untrusted, and begins at the marker.
  std::optional<Credential> Open(std::string_view seal) const;

 private:
  Secret secret_key_;
  std::string public_key_;
};

}  // namespace nimbus
