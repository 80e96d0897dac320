#include "egress-proxy/intercept/authority.h"

#include <gtest/gtest.h>
#include <openssl/x509.h>

#include <set>

namespace nimbus::egress {
namespace {

using namespace std::chrono_literals;

std::string SerialOf(X509* leaf) {
  const ASN1_INTEGER* serial = X509_get0_serialNumber(leaf);
  EXPECT_EQ(ASN1_STRING_type(serial), V_ASN1_INTEGER);  // And not V_ASN1_NEG_INTEGER.
  return std::string(Chars(ASN1_STRING_get0_data(serial), ASN1_STRING_length(serial)));
}

bool ValidAt(X509* leaf, WallTime time) {
  time_t seconds = std::chrono::system_clock::to_time_t(time);
  return X509_cmp_time(X509_get0_notBefore(leaf), &seconds) < 0 &&
         X509_cmp_time(X509_get0_notAfter(leaf), &seconds) > 0;
}

TEST(Authority, P2SerialsArePositiveAndDistinctAndTheCacheIsBounded) {
  Authority authority = Authority::Create(WallNow()).value();
  std::set<std::string> serials;
  for (int i = 0; i < 1000; ++i) {
    serials.insert(SerialOf(authority.LeafFor(*HostName::Parse(fmt::format("n{}.test", i)), WallNow())));
  }
  EXPECT_EQ(serials.size(), 1000);
  EXPECT_EQ(authority.cached_leaves(), kCachedLeaves);
}

TEST(Authority, P3ALeafIsKeptWhileFreshAndReplacedWhenTheClockMoves) {
  const WallTime start = WallNow();
  Authority authority = Authority::Load(Authority::Create(start).value().Save()).value();
  const HostName host = *HostName::Parse("a.test");
  const std::string first = SerialOf(authority.LeafFor(host, start));
  EXPECT_EQ(SerialOf(authority.LeafFor(host, start + 24h)), first);
  const WallTime expired = start + Authority::kLeafLifetime + 1h;
  EXPECT_FALSE(ValidAt(authority.LeafFor(host, start), expired));
  for (const WallTime now : {expired, start}) EXPECT_TRUE(ValidAt(authority.LeafFor(host, now), now));
}

}  // namespace
}  // namespace nimbus::egress
