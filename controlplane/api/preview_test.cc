#include "controlplane/api/preview.h"

#include <gmock/gmock.h>

#include <random>

#include "common/base/text.h"

namespace nimbus {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

const std::string kId = "s0123456789abcdef0123";

TEST(PreviewHost, IsPortDashIdUnderAnyDomain) {
  const PreviewHost host = PreviewHost::Parse("3000-S0123456789ABCDEF0123.localhost:7070").value();
  EXPECT_EQ(host.sandbox, kId);
  EXPECT_EQ(host.port, 3000);
  for (const std::string& other :
       {"3000-" + kId, "65536-" + kId + ".test", "-1-" + kId + ".test", "api.3000-" + kId + ".test",
        std::string("10-0-0-1.test"), std::string("127.0.0.1:7070")}) {
    EXPECT_FALSE(PreviewHost::Parse(other)) << other;
  }
}

TEST(PreviewSite, NeedsADomainName) {
  EXPECT_EQ(PreviewSite::Parse("https://P.test:8443/")->Url("s1", 80, "t"),
            "https://80-s1.p.test:8443/?nimbus_token=t");
  for (const char* url : {"p.test", "ftp://p.test", "http://127.0.0.1", "http://p.test/path", "http://"}) {
    EXPECT_FALSE(PreviewSite::Parse(url)) << url;
  }
}

std::vector<std::string> TokensOf(http::Headers headers, std::string method = "GET") {
  headers.Add("Cookie", "nimbus_preview=t");
  http::RequestHead head{
      .method = std::move(method), .authority = "80-s1.p.test", .headers = std::move(headers)};
  return TakePreviewTokens(head).all;
}

TEST(PreviewTokens, ACookieCountsForItsOwnPagesAndNavigations) {
  EXPECT_THAT(TokensOf({}), IsEmpty());
  EXPECT_THAT(TokensOf({{"Referer", "http://80-s1.p.test/page"}}), ElementsAre("t"));
  EXPECT_THAT(TokensOf({{"Referer", "http://80-s1.p.test.other.test/80-s1.p.test"}}), IsEmpty());
  EXPECT_THAT(TokensOf({{"Origin", "https://80-s1.p.test"}}, "POST"), ElementsAre("t"));
  EXPECT_THAT(TokensOf({{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Mode", "navigate"}}), ElementsAre("t"));
  EXPECT_THAT(TokensOf({{"Sec-Fetch-Site", "same-site"}, {"Sec-Fetch-Mode", "no-cors"}}), IsEmpty());
  EXPECT_THAT(TokensOf({{"Origin", "https://80-s2.p.test"}}), IsEmpty());
  EXPECT_THAT(TokensOf({{"Origin", "null"}}, "POST"), IsEmpty());
}

TEST(PreviewTokens, NoneIsLeftAndAllElseIsUnchanged) {
  std::mt19937 random(1);
  const std::vector<std::string> others = {"a=1",  "b", "c=%2f+", "x_nimbus_token=1", "nimbus_preview2=1",
                                           "d=a=b"};
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::string> kept, query, cookies;
    size_t planted = 0;
    for (size_t count = random() % 6; count > 0; --count) {
      const bool ours = random() % 3 == 0;
      planted += ours ? 2 : 0;
      if (!ours) kept.push_back(others[random() % others.size()]);
      query.push_back(ours ? "nimbus_token=secret" : kept.back());
      cookies.push_back(ours ? "__Host-nimbus_preview=secret" : kept.back());
    }
    http::RequestHead head{.target = "/p?" + Join(query, "&"),
                           .headers = {{"Cookie", Join(cookies, "; ")}, {"Sec-Fetch-Site", "same-origin"}}};
    ASSERT_EQ(TakePreviewTokens(head).all, std::vector<std::string>(planted, "secret"));
    ASSERT_EQ(head.query(), Join(kept, "&"));
    ASSERT_EQ(head.headers.Get("Cookie").value_or(""), Join(kept, "; "));
  }
}

TEST(RedirectWithCookie, StaysOnThePreviewsHost) {
  for (const char* target : {"//other.test/x", "/\\other.test/x", "/\t/other.test/x"}) {
    EXPECT_EQ(RedirectWithCookie({"https", "p.test"}, target, "t").headers.Get("Location"), "/other.test/x");
  }
  EXPECT_EQ(RedirectWithCookie({"https", "p.test"}, "/", "t").headers.Get("Location"), "/");
}

}  // namespace
}  // namespace nimbus
