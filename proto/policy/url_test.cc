#include "proto/policy/url.h"

#include <gtest/gtest.h>

#include "common/testing/random_inputs.h"

namespace nimbus {
namespace {

std::string Resolved(std::string_view base, std::string_view link) {
  std::string url;
  return ResolveLink(base, link, url) ? url : "none";
}

TEST(Url, ALinkLeadsWhereABrowserWouldGo) {
  const std::pair<const char*, const char*> cases[] = {{"g", "https://a.test/b/c/g"},
                                                       {"./g/", "https://a.test/b/c/g/"},
                                                       {"/g?y#s", "https://a.test/g?y"},
                                                       {"?y", "https://a.test/b/c/d?y"},
                                                       {"#s", "https://a.test/b/c/d?q"},
                                                       {"..", "https://a.test/b/"},
                                                       {"../../../../g", "https://a.test/g"},
                                                       {"g/../h?x/../y", "https://a.test/b/c/h?x/../y"},
                                                       {"a//b", "https://a.test/b/c/a//b"},
                                                       {" a b/\xc3\xa9 ", "https://a.test/b/c/a%20b/%C3%A9"},
                                                       {"//G.test", "https://g.test/"},
                                                       {"HTTP://user@G.test.:80?x", "http://g.test/?x"},
                                                       {"https://b\xc3\xbc"
                                                        "cher.test:8443/",
                                                        "https://xn--bcher-kva.test:8443/"},
                                                       {"http://[::1]:81/", "http://[::1]:81/"},
                                                       {"mailto:a@b.test", "none"},
                                                       {"javascript:go('/x')", "none"},
                                                       {"https://0x7f.1/", "none"},
                                                       {"https://", "none"}};
  for (const auto& [link, url] : cases) EXPECT_EQ(Resolved("https://a.test/b/c/d?q", link), url) << link;
  EXPECT_EQ(Resolved("http://a/", "b"), "http://a/b");
  EXPECT_EQ(Resolved("", "/g"), "none");
}

TEST(Url, AResolvedLinkResolvesToItself) {
  RandomInputs random(12);
  for (int round = 0; round < 5000; ++round) {
    const std::string link =
        random.Text({"/", "//", ".", "..", "a", "B.test", "?", "#", ":", "https:", "8", " ", "%", "@"}, 9);
    const std::string url = Resolved("https://a.test/b/c?q", link);
    if (url == "none") continue;
    ASSERT_EQ(Resolved("", url), url) << link;
  }
}

TEST(Url, ATargetCannotPassForMoreOfTheHost) {
  const HostName host = *HostName::Parse("a.test");
  EXPECT_EQ(UrlOf(true, host, 443, "/x"), "https://a.test/x");
  EXPECT_NE(UrlOf(true, host, 443, ":8443/x"), UrlOf(true, host, 8443, "/x"));
  EXPECT_NE(UrlOf(true, host, 443, ".b.test/x"), UrlOf(true, *HostName::Parse("a.test.b.test"), 443, "/x"));
}

}  // namespace
}  // namespace nimbus
