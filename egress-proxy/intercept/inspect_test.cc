// The parsers that look inside traffic: sniffing, DNS, git requests and masking.

#include <gtest/gtest.h>

#include <set>

#include "common/testing/random_inputs.h"
#include "egress-proxy/intercept/dns.h"
#include "egress-proxy/intercept/sniff.h"
#include "egress-proxy/judge/git_fetch.h"

namespace nimbus::egress {
namespace {

using namespace std::string_literals;

TEST(Sniff, NoPrefixIsTakenForAnotherProtocol) {
  for (const auto& [start, protocol] : {std::pair("\x16\x03\x01"s, Protocol::kTls),
                                        {"M-SEARCH * HTTP/1.1\r\n", Protocol::kHttp1},
                                        {"\r\nGET / HTTP/1.1\r\n", Protocol::kHttp1},
                                        {"PRI * HTTP/2.0\r\n", Protocol::kHttp2},
                                        {"GET key\r\n", Protocol::kOther},
                                        {"SSH-2.0-x", Protocol::kOther},
                                        {"\0\0\0\x08"s, Protocol::kOther}}) {
    EXPECT_EQ(Sniff(start), protocol) << start;
    for (size_t size = 0; size < start.size(); ++size) {
      const Protocol early = Sniff(start.substr(0, size));
      EXPECT_TRUE(early == Protocol::kUndecided || early == protocol) << start << size;
    }
  }
}

TEST(Dns, AnAnswerLeadsBackToItsNameAndDamageNeverMakesALongOne) {
  SyntheticNames names(*Cidr::Parse("198.19.0.0/16"));
  const std::string query = "id\1\0\0\1\0\0\0\0\0\0\1A\4test\0\0\1\0\1"s;
  const std::string answer = AnswerDns(query, names);
  const IpAddress address = names.Assign(*HostName::Parse("a.test"));
  EXPECT_EQ(answer.substr(answer.size() - 4), std::string(address.bytes().end() - 4, address.bytes().end()));
  EXPECT_EQ(names.NameAt(address)->text(), "a.test");
  EXPECT_EQ(AnswerDns(answer, names), "");
  RandomInputs random(8);
  for (int i = 0; i < 5000; ++i) {
    const std::string damaged = random.Damaged(query);
    ASSERT_LE(AnswerDns(damaged, names).size(), damaged.size() + 16);
  }
}

TEST(SyntheticNames, KeepsTheLatestNamesDistinctAndForgetsTheOldest) {
  SyntheticNames names(*Cidr::Parse("198.19.0.0/16"));
  const auto name = [](size_t number) { return *HostName::Parse(fmt::format("n{}.test", number)); };
  const IpAddress first = names.Assign(name(0));
  std::set<uint32_t> addresses;
  for (size_t i = 1; i <= kCachedNames; ++i) addresses.insert(names.Assign(name(i)).v4());
  EXPECT_EQ(addresses.size(), kCachedNames);
  EXPECT_FALSE(names.NameAt(first));
}

std::string Line(const std::string& text) { return fmt::format("{:04x}{}\n", text.size() + 5, text); }

TEST(GitFetch, AnyForeignLineMakesItNoFetch) {
  const std::string id(40, 'a');
  const std::vector<std::string> requests[] = {
      {Line("want " + id + " thin-pack agent=git/2"), Line("deepen 1"), "0000", Line("have " + id),
       Line("done")},
      {Line("command=fetch"), Line("agent=git/2"), "0001", Line("ofs-delta"), Line("want " + id), "0000"},
      {Line("command=ls-refs"), "0001", Line("peel"), Line("ref-prefix refs/heads/"), "0000"}};
  const std::string foreign[] = {Line("data"),
                                 Line("server-option=data"),
                                 Line("have " + id + "a"),
                                 Line("want " + id + " data"),
                                 Line(id + " " + id + " refs/heads/main"),
                                 "PACK",
                                 Line("agent=" + std::string(200, 'x')),
                                 Line("command=push"),
                                 "0002",
                                 "ffff"};
  for (const std::vector<std::string>& packets : requests) {
    for (size_t at = 0; at <= packets.size(); ++at) {
      const auto with = [&](const std::string& extra) {
        std::string body;
        for (size_t i = 0; i <= packets.size(); ++i)
          body += (i == at ? extra : "") + (i < packets.size() ? packets[i] : "");
        return body;
      };
      EXPECT_TRUE(IsGitFetchBody(with(""), ""));
      EXPECT_FALSE(IsGitFetchBody(with(""), "br"));
      for (const std::string& extra : foreign) EXPECT_FALSE(IsGitFetchBody(with(extra), "")) << with(extra);
    }
  }
}

}  // namespace
}  // namespace nimbus::egress
