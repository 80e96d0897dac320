// API keys. The store holds only their hashes.
#pragma once

#include <string>
#include <string_view>

#include "controlplane/store/store.h"

namespace nimbus {

// Makes the admin key and writes it to `path`, unless a first start has done that.
Result<> EnsureAdminKey(Store& store, const std::string& path);

struct NewApiKey {
  ApiKey stored;
  Secret key;
};
Result<NewApiKey> CreateApiKey(Store& store, const api::Role& role, const std::string& name, const Actor& by);

// Nothing for a key that is wrong.
Result<std::optional<ApiKey>> Authenticate(Store& store, std::string_view key);

bool LooksLikeApiKey(std::string_view text);

}  // namespace nimbus
