#include <string>

#include "egress-proxy/judge/learner.h"
#include "proto/policy/url.h"
#include "tests/fuzz/fuzz.h"

namespace nimbus {
namespace {

std::vector<std::string> UrlsIn(const std::vector<std::string_view>& pieces) {
  std::vector<std::string> urls;
  egress::LinkScanner scanner([&](std::string_view link, bool /*is_base*/) {
    std::string url;
    if (ResolveLink("https://a.test/b/c?d", link, url)) urls.push_back(url);
  });
  for (const std::string_view piece : pieces) scanner.Feed(piece);
  scanner.Finish();
  return urls;
}

}  // namespace

void Fuzz(std::string_view input) {
  const std::vector<std::string> urls = UrlsIn({input});
  Require(UrlsIn(Pieces(input)) == urls, "the same links are found however the text arrives");
  for (const std::string& url : urls) {
    std::string again;
    Require(ResolveLink("", url, again) && again == url, "a resolved link resolves to itself");
    Require(url.find_first_of(" \n") == std::string::npos,
            "no link passes for a header's value or an outline");
  }
  for (const char* coding : {"identity", "gzip", "deflate"}) {
    egress::KnownTexts known;
    egress::Learner learner({"a.test", "https://a.test/"}, known);
    learner.OnHead(
        {.headers = {{"Content-Type", "text/html"}, {"Content-Encoding", coding}, {"Link", input}}});
    for (const std::string_view piece : Pieces(input)) learner.OnBody(piece);
    learner.OnEnd();
  }
}

}  // namespace nimbus
