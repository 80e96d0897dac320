#include "egress-proxy/judge/judge.h"

#include <gtest/gtest.h>

#include "common/base/json.h"
#include "common/testing/random_inputs.h"
#include "egress-proxy/analysis/check.h"
#include "egress-proxy/judge/address_guard.h"
#include "egress-proxy/judge/read_budget.h"

namespace nimbus::egress {
namespace {

using namespace std::chrono_literals;

Policy PolicyOf(std::string_view text) { return ReadJson(*ParseJson(text), ReadPolicy).value(); }

std::string ReasonFor(const Policy& policy, std::string_view method, const std::string& url,
                      bool body = false) {
  return CheckRequest(policy, method, url, body).value().reason;
}

TEST(Judge, TheFirstMatchingRowWins) {
  const Policy policy = PolicyOf(R"({"allowedHosts": ["*.rw.test"], "egress": {"deniedHosts": ["no.rw.test"],
      "reads": false, "rules": [{"hosts": ["*.test"], "methods": ["POST"], "paths": ["/a/"]}],
      "grants": [{"type": "git-fetch", "hosts": ["git.test"]}]}})");
  EXPECT_EQ(ReasonFor(policy, "POST", "https://no.rw.test/a"), "denied_host");
  EXPECT_EQ(ReasonFor(policy, "POST", "https://a.rw.test/a"), "allowed_host");
  EXPECT_EQ(ReasonFor(policy, "post", "https://a.rw.test@git.test/a/git-upload-pack", true), "rule");
  EXPECT_EQ(ReasonFor(policy, "POST", "https://git.test/b/git-upload-pack", true), "grant");
  EXPECT_EQ(ReasonFor(policy, "GET", "https://git.test/b/info/refs?service=git-upload-pack"), "grant");
  EXPECT_EQ(ReasonFor(policy, "GET", "https://git.test/b/info/refs?service=git-receive-pack"),
            "reads_disabled");
  EXPECT_EQ(ReasonFor({}, "GET", "wss://git.test/"), "write_to_untrusted_host");
  EXPECT_EQ(ReasonFor({}, "GET", "https://git.test/", true), "body_on_read");
  EXPECT_EQ(ReasonFor({}, "GET", "http://[::1]/"), "private_address");
  EXPECT_FALSE(CheckRequest({}, "GET", "git.test", false));
}

TEST(Judge, EverySpellingOfTheOverrideParameterIsAWrite) {
  for (const char* query :
       {"_method=PUT", "a&_METHOD", "a=1;_method=PUT", "%5fmethod=x", ".method=x", "+_method[]=x"}) {
    EXPECT_EQ(ReasonFor({}, "GET", std::string("https://a.test/?") + query), "write_to_untrusted_host")
        << query;
  }
  EXPECT_EQ(ReasonFor({}, "GET", "https://a.test/_method?pay_method=x&q=_method"), "read");
}

TEST(Judge, NoPathThatMatchesARuleLeadsOutOfIt) {
  const Policy policy =
      PolicyOf(R"({"egress": {"rules": [{"hosts": ["a.test"], "methods": ["PUT"], "paths": ["/a"]}]}})");
  RandomInputs random(7);
  int matches = 0;
  for (int i = 0; i < 5000; ++i) {
    const std::string path =
        "/a" + random.Text({"/", "/", "b", ".", "..", "%2E", "%2f", "%5C", "%25", ";", "\\"}, 5);
    if (ReasonFor(policy, "PUT", "https://a.test" + path) != "rule") continue;
    ++matches;
    ASSERT_TRUE((path + "/").starts_with("/a/")) << path;
    ASSERT_EQ(path.find_first_of("%;\\"), std::string::npos) << path;
    ASSERT_EQ((path + "/").find("/../"), std::string::npos) << path;
  }
  EXPECT_GT(matches, 100);
}

TEST(Judge, AReadMayFillTheCapAndTheBudgetButNotPassThem) {
  const Policy policy =
      PolicyOf(R"({"egress": {"maxReadRequestBytes": 100, "readBudgetBytesPerMinute": 500}})");
  const HostName host = *HostName::Parse("a.test");
  EXPECT_EQ(Judge(policy, {.host = host, .method = "GET", .head_bytes = 100}, 400).reason, Reason::kRead);
  EXPECT_EQ(Judge(policy, {.host = host, .method = "GET", .head_bytes = 101}, 0).reason,
            Reason::kReadTooLarge);
  EXPECT_EQ(Judge(policy, {.host = host, .method = "GET", .head_bytes = 100}, 401).reason,
            Reason::kReadBudget);
}

TEST(ReadBudget, ForgetsBytesAfterAMinute) {
  ReadBudget budget;
  budget.Spend(10, 1000s);
  budget.Spend(5, 1030s);
  EXPECT_EQ(budget.Used(1060s), 15);
  EXPECT_EQ(budget.Used(1061s), 5);
  EXPECT_EQ(budget.Used(99999s), 0);
}

TEST(AddressGuard, P28NothingSpecialIsPublic) {
  for (const char* text : {"0.0.0.0",
                           "10.1.1.1",
                           "100.64.0.1",
                           "100.127.255.255",
                           "127.0.0.1",
                           "169.254.169.254",
                           "168.63.129.16",
                           "172.31.0.1",
                           "192.0.0.192",
                           "192.168.1.1",
                           "198.19.0.1",
                           "224.0.0.1",
                           "255.255.255.255",
                           "::",
                           "::1",
                           "::ffff:10.0.0.1",
                           "::10.0.0.1",
                           "::8.8.8.8",
                           "::ffff:0:10.0.0.1",
                           "64:ff9b::169.254.169.254",
                           "64:ff9b:1::1",
                           "2002:7f00:1::",
                           "2001::1",
                           "2001:db8::1",
                           "fd00:ec2::254",
                           "fe80::1",
                           "ff02::1"}) {
    EXPECT_FALSE(IsPublic(*IpAddress::Parse(text))) << text;
  }
  for (const char* text : {"8.8.8.8", "100.63.255.255", "100.128.0.0", "172.32.0.1", "223.255.255.255",
                           "::ffff:8.8.8.8", "64:ff9b::8.8.8.8", "2606:4700::1", "2001:4860::1"}) {
    EXPECT_TRUE(IsPublic(*IpAddress::Parse(text))) << text;
  }
}

TEST(AddressGuard, S6_TheServiceRangeOfGkeIsPrivateAndItsNeighboursAreNot) {
  for (const char* text : {"34.118.224.0", "34.118.239.255", "64:ff9b::34.118.224.1"})
    EXPECT_FALSE(IsPublic(*IpAddress::Parse(text))) << text;
  for (const char* text : {"34.118.223.255", "34.118.240.0"})
    EXPECT_TRUE(IsPublic(*IpAddress::Parse(text))) << text;
}

TEST(AddressGuard, PrivateRangesNeedTrustAndThisMachineIsNeverPublic) {
  const AddressGuard guard{
      {*Cidr::Parse("10.0.0.0/8")}, {*Cidr::Parse("198.18.0.0/15")}, {*IpAddress::Parse("8.8.4.4")}};
  const auto may = [&](const char* text, bool trusted) {
    return guard.MayDial(*IpAddress::Parse(text), trusted);
  };
  EXPECT_TRUE(may("10.0.0.1", true) && may("198.18.0.1", false) && may("8.8.8.8", false));
  EXPECT_FALSE(may("10.0.0.1", false) || may("192.168.0.1", true) || may("8.8.4.4", true));
}

}  // namespace
}  // namespace nimbus::egress
