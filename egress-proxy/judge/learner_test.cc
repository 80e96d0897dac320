#include "egress-proxy/judge/learner.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/testing/random_inputs.h"
#include "egress-proxy/judge/judge.h"
#include "proto/policy/url.h"

namespace nimbus::egress {
namespace {

std::vector<std::string> LinksIn(const std::vector<std::string_view>& pieces) {
  std::vector<std::string> links;
  LinkScanner scanner([&](std::string_view link, bool /*is_base*/) { links.emplace_back(link); });
  for (const std::string_view piece : pieces) scanner.Feed(piece);
  scanner.Finish();
  return links;
}

void Teach(KnownTexts& known, std::string_view body,
           const http::Headers& headers = {{"Content-Type", "text/html"}},
           const std::string& url = "https://a.test/docs/page") {
  Learner learner({"a.test", url}, known);
  learner.OnHead({.headers = headers});
  learner.OnBody(body);
  learner.OnEnd();
}

TEST(LinkScanner, FindsTheLinksOfEachKindOfText) {
  const std::pair<const char*, const char*> cases[] = {
      {R"(<A class=x HREF="a?b=1&amp;c=2">)", "a?b=1&c=2"},
      {"<img data-src='a b.png'>", "a b.png"},
      {"<a href=plain>", "plain"},
      {R"(<img srcset="a.png 1x, b.png 2x">)", "b.png"},
      {R"(<img srcset="a.png 100w,b,c.png 200w">)", "b,c.png"},
      {R"(<meta http-equiv="refresh" content="0; URL=next.html">)", "next.html"},
      {"p { background: url(../a.png) }", "../a.png"},
      {R"(@import url("a.css");)", "a.css"},
      {"@import 'a.css';", "a.css"},
      {R"({"next": "https:\/\/b.test\/x?a=1\u0026b=2"})", "https://b.test/x?a=1&b=2"},
      {R"({"next": "/items?page=2"})", "/items?page=2"},
      {R"(import "../module.js")", "../module.js"},
      {"<loc>https://b.test/x</loc>", "https://b.test/x"},
      {"See (http://b.test/x).", "http://b.test/x"},
      {"https://b.test/wiki/A_(b)", "https://b.test/wiki/A_(b)"},
      {"[the guide](guide.md)", "guide.md"}};
  for (const auto& [text, link] : cases) EXPECT_THAT(LinksIn({text}), testing::Contains(link)) << text;
  EXPECT_THAT(LinksIn({R"(<p class="a/b" id=x>1/2 (c): d@e</p><img alt=""/><a href="#top">)"}),
              testing::IsEmpty());
}

TEST(LinkScanner, FindsTheSameHoweverTheTextArrives) {
  RandomInputs random(12);
  const std::string almost_too_long(kMaxLinkBytes - 6, 'a');
  size_t found = 0;
  for (int round = 0; round < 2000; ++round) {
    const std::string text = random.Text({"href=",
                                          "srcset=",
                                          "url(",
                                          ")",
                                          "\"",
                                          "'",
                                          "/",
                                          "..",
                                          "https://",
                                          "a.test",
                                          " ",
                                          "@import ",
                                          "&amp;",
                                          "\\/",
                                          "<",
                                          ">",
                                          ",",
                                          "1x",
                                          std::string_view("\0", 1),
                                          round % 20 == 0 ? std::string_view(almost_too_long) : "x"},
                                         30);
    const std::vector<std::string> links = LinksIn({text});
    ASSERT_EQ(LinksIn(random.Pieces(text)), links) << text;
    found += links.size();
  }
  EXPECT_GT(found, 1000);
}

TEST(Learner, ResolvesAgainstThePageOrItsBase) {
  KnownTexts known;
  Teach(known, R"(<a href="one"><base href="//b.test/x/"><a href="two#top">)",
        {{"Content-Type", "Text/HTML; charset=utf-8"}, {"Link", "</a>; rel=next, <../b>; rel=prev"}});
  for (const char* url :
       {"https://a.test/docs/one", "https://b.test/x/two", "https://a.test/a", "https://a.test/b"})
    EXPECT_TRUE(known.Has(url)) << url;
  EXPECT_FALSE(known.Has("https://a.test/docs/two"));
}

TEST(Learner, DoesNotScanWhatIsNoText) {
  KnownTexts known;
  Teach(known, "https://b.test/x ", {{"Content-Type", "application/octet-stream"}});
  Teach(known, "https://b.test/x ", {{"Content-Type", "text/html"}, {"Content-Encoding", "br"}});
  EXPECT_EQ(known.size(), 0);
}

TEST(Learner, ShortLinksOnAPageWithALongUrlMeetALimit) {
  const std::string url = "https://a.test/" + std::string(16000, 'a') + "/";
  std::string page;
  for (int number = 0; number < 5000; ++number) page += fmt::format("href={} ", number);
  KnownTexts known;
  Teach(known, page, {{"Content-Type", "text/html"}}, url);
  EXPECT_TRUE(known.Has(url + "4000"));
  EXPECT_FALSE(known.Has(url + "4999"));
}

TEST(KnownTexts, AFullTableForgetsNothingAndStillTakesAPolicysLinks) {
  KnownTexts known;
  for (size_t number = 0; number < kMaxKnownTexts; ++number) known.Add(std::to_string(number));
  EXPECT_EQ(known.size(), kMaxLearnedTexts);
  for (size_t number = 0; number < kMaxKnownTexts; number += 7)
    ASSERT_EQ(known.Has(std::to_string(number)), number < kMaxLearnedTexts) << number;
  known.Add("a link", kMaxKnownTexts);
  EXPECT_TRUE(known.Has("a link"));
}

TEST(Routes, MatchWholePathsSegmentBySegment) {
  for (const char* path : {"/a/1/b", "/a/1/b/", "/a/x.y/b/c/d"})
    EXPECT_TRUE(FitsRoute(path, "/a/*/b/**")) << path;
  for (const char* path : {"/a/b", "/a/1/bc", "/a/1/2/b", "/a/1", "/"})
    EXPECT_FALSE(FitsRoute(path, "/a/*/b/**")) << path;
  for (const char* path : {"/a", "/a/", "/a/1/", "/a/1/2"}) EXPECT_FALSE(FitsRoute(path, "/a/*")) << path;
  EXPECT_TRUE(FitsRoute("/", "/"));
  EXPECT_FALSE(FitsRoute("/a", "/"));
}

}  // namespace
}  // namespace nimbus::egress
