#include "proto/policy/host.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "common/testing/random_inputs.h"

namespace nimbus {
namespace {

TEST(HostName, HasOneNormalForm) {
  for (const auto& [written, normal] : {std::pair("API.Example.COM.", "api.example.com"),
                                        {"Bücher.example", "xn--bcher-kva.example"},
                                        {"faß.example", "xn--fa-hia.example"},
                                        {"my_host", "my_host"},
                                        {"::FFFF:1.2.3.4", "1.2.3.4"},
                                        {"2001:DB8:0::1", "2001:db8::1"}}) {
    EXPECT_EQ(HostName::Parse(written)->text(), normal);
  }
}

TEST(HostName, RefusesWhatResolversDisagreeOn) {
  for (const char* bad : {"", ".", "a..b", "a.b..", "0x7f.1", "2130706433", "0177.0.0.1", "1.2.3", "a.0xff",
                          "a b", "a/b", "a@b", "a,DNS:b", "fe80::1%eth0", "\xff.example"}) {
    EXPECT_FALSE(HostName::Parse(bad)) << bad;
  }
  EXPECT_TRUE(HostName::Parse(std::string(63, 'a') + ".example"));
  EXPECT_FALSE(HostName::Parse(std::string(64, 'a') + ".example"));
}

TEST(HostPattern, RefusesWhatIsTooWideOrNoHost) {
  for (const char* bad : {"*", "*:443", "*.com", "*.CO.uk.", "*.*.a.com", "a.*.com", "*a.com", ".a.com",
                          "a.com:0", "a.com:http", "a.com/", "https://a.com", "10.0.0.0/8", "*.1.2.3.4"}) {
    EXPECT_FALSE(HostPattern::Parse(bad)) << bad;
  }
  for (const char* good : {"*.github.io", "*.internal", "*.a.co.uk:8443", "[::1]:5432", "1.2.3.4"}) {
    EXPECT_EQ(HostPattern::Parse(good).value().ToString(), good);
  }
}

TEST(HostSet, AgreesWithTheObviousMatcher) {
  RandomInputs random(4);
  const auto name = [&] { return random.Text({"a.", "b.", "ab."}, 3) + "test"; };
  for (int round = 0; round < 300; ++round) {
    HostSet set;
    for (int i = 0; i < 3; ++i)
      set.Add(*HostPattern::Parse(random.Text({"*."}, 1) + name() + random.Text({":1", ":2"}, 1)));
    for (int i = 0; i < 20; ++i) {
      const HostName host = *HostName::Parse(name());
      const auto port = static_cast<uint16_t>(1 + random.Below(3));
      const auto matches = [&](const HostPattern& pattern) {
        return (pattern.port == 0 || pattern.port == port) &&
               (pattern.wildcard ? host.text().ends_with("." + pattern.host.text()) : host == pattern.host);
      };
      const auto found = set.Find(host, port);
      ASSERT_EQ(found.has_value(), std::ranges::any_of(set.patterns(), matches));
      ASSERT_TRUE(!found || matches(set.patterns()[*found]));
    }
  }
}

}  // namespace
}  // namespace nimbus
