#include "controlplane/core/api_keys.h"

#include "common/base/text.h"
#include "common/io/files.h"
#include "controlplane/sandbox/keyring.h"

namespace nimbus {
namespace {

constexpr char kAdminKeySetting[] = "first admin key";

// Without the prefix, since some E2B SDKs take only keys that begin "e2b_".
std::string Hash(std::string_view key) { return EncodeHex(Sha256(Cut(key, '_').second)); }

std::string NewKey() { return "nimbus_" + EncodeHex(RandomBytes(24)); }

}  // namespace

Result<> EnsureAdminKey(Store& store, const std::string& path) {
  TRY_ASSIGN(const std::optional<std::string> made, store.Setting(kAdminKeySetting));
  if (made) return {};
  // The file comes first and the setting last, so a crash between any two steps is mended by the next start.
  TRY(CreateOnce(path, NewKey() + "\n"));
  TRY_ASSIGN(const std::string key, ReadFile(path, 4096));
  if (Cut(Trim(key), '_').second.size() < 32) {
    return Fail(Error::kInvalid, "cannot use {}: a key is \"nimbus_\" and at least 32 random characters",
                path);
  }
  TRY(store.AddApiKey({Hash(Trim(key)), {api::Role::kAdmin}, "the first key", WallNow()},
                      {"", "the first start", "server"}));
  TRY(store.Settle(kAdminKeySetting, "made"));
  return {};
}

Result<NewApiKey> CreateApiKey(Store& store, const api::Role& role, const std::string& name,
                               const Actor& by) {
  const Secret key(NewKey());
  const ApiKey stored{Hash(key.Reveal()), role, name, WallNow()};
  TRY(store.AddApiKey(stored, by));
  return NewApiKey{stored, key};
}

bool LooksLikeApiKey(std::string_view text) {
  return text.starts_with("nimbus_") || text.starts_with("e2b_");
}

Result<std::optional<ApiKey>> Authenticate(Store& store, std::string_view key) {
  if (!LooksLikeApiKey(key)) return std::nullopt;
  return store.FindApiKey(Hash(key));
}

}  // namespace nimbus
