#include "controlplane/sandbox/keyring.h"

#include <gtest/gtest.h>

#include <set>

namespace nimbus {
namespace {

const Keyring kKeys{Secret(std::string(32, 'a'))};
const Keyring kOtherKeys{Secret(std::string(32, 'b'))};

TEST(Keyring, GivesEachPurposeSandboxAndMasterKeyItsOwnToken) {
  const std::set<std::string> tokens = {kKeys.AccessToken("s1"),      kKeys.AccessToken("s2"),
                                        kOtherKeys.AccessToken("s1"), kKeys.TrafficToken("s1"),
                                        kKeys.PreviewToken("s1", 80), kKeys.PreviewToken("s1", 81),
                                        kKeys.PreviewToken("s2", 80), kKeys.Fingerprint()};
  EXPECT_EQ(tokens.size(), 8);
}

TEST(Keyring, OpensASecretOnlyWithItsKeyAndContext) {
  const std::string stored = kKeys.Encrypt(Secret("value"), "namespace/a/TOKEN");
  EXPECT_EQ(kKeys.Decrypt(stored, "namespace/a/TOKEN")->Reveal(), "value");
  EXPECT_FALSE(kKeys.Decrypt(stored, "namespace/b/TOKEN"));
  EXPECT_FALSE(kOtherKeys.Decrypt(stored, "namespace/a/TOKEN"));
  EXPECT_NE(stored, kKeys.Encrypt(Secret("value"), "namespace/a/TOKEN"));
}

TEST(Keyring, RefusesEveryChangedOrShortenedCiphertext) {
  const std::string stored = kKeys.Encrypt(Secret("value"), "context");
  for (size_t i = 0; i < stored.size(); ++i) {
    std::string changed = stored;
    changed[i] ^= 1;
    EXPECT_FALSE(kKeys.Decrypt(changed, "context")) << i;
    EXPECT_FALSE(kKeys.Decrypt(stored.substr(0, i), "context")) << i;
  }
}

}  // namespace
}  // namespace nimbus
