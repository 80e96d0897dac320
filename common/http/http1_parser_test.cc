#include <gtest/gtest.h>

#include "common/testing/http1_transcript.h"
#include "common/testing/random_inputs.h"

namespace nimbus::http {
namespace {

Http1Transcript Requests(const std::vector<std::string_view>& pieces) {
  return {Http1Transcript::Kind::kRequest, pieces};
}

constexpr std::string_view kPipeline =
    "POST /é HTTP/1.1\r\nHost: a\r\nX-A:  b \r\nTransfer-Encoding: Chunked\r\n\r\n"
    "2;x=y\r\nhe\r\n3\r\nllo\r\n0\r\nX-T: 1\r\n\r\n"
    "\r\nPUT http://b?q HTTP/1.0\r\nContent-Length: 2\r\nConnection: x-hop\r\nX-Hop: 1\r\n\r\nhi";

TEST(Http1Parser, FramingIsReadAndWrittenAnew) {
  EXPECT_EQ(Requests({kPipeline}).text,
            "POST /é HTTP/1.1\r\nHost: a\r\nX-A: b\r\nTransfer-Encoding: "
            "chunked\r\n\r\n5\r\nhello\r\n0\r\nX-T: 1\r\n\r\n"
            "PUT /?q HTTP/1.1\r\nHost: b\r\nContent-Length: 2\r\n\r\nhi");
}

TEST(Http1Parser, HowInputIsSplitChangesNothingAndWhatWeWriteReadsBackTheSame) {
  RandomInputs random(3);
  for (int i = 0; i < 3000; ++i) {
    const std::string input = random.Damaged(std::string(kPipeline));
    const Http1Transcript whole = Requests({input});
    ASSERT_EQ(Requests(random.Pieces(input)).text, whole.text) << input;
    ASSERT_EQ(Requests({whole.text}).text, whole.text) << input;
  }
}

TEST(Http1Parser, AHeadMayFillTheLimitButNotPassIt) {
  const auto head = [](size_t size) {
    const std::string start = "GET / HTTP/1.1\r\nHost: a\r\nX: ";
    return start + std::string(size - start.size() - 4, 'x') + "\r\n\r\n";
  };
  EXPECT_EQ(Requests({head(kMaxHeadBytes)}).messages, 1);
  EXPECT_TRUE(Requests({head(kMaxHeadBytes + 1)}).failed);
}

TEST(Http1Parser, EndlessTrailersAndEmptyLinesAreCutOff) {
  const std::string endless(3 * kMaxHeadBytes, 'x');
  EXPECT_TRUE(
      Requests({"PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX: ", endless}).failed);
  EXPECT_TRUE(Requests(std::vector<std::string_view>(kMaxHeadBytes, "\r\n")).failed);
}

TEST(Http1Parser, AStatusWithoutABodyIgnoresItsLength) {
  const Http1Transcript responses(Http1Transcript::Kind::kResponse,
                                  {"HTTP/1.1 100 Continue\r\n\r\n"
                                   "HTTP/1.1 304 \r\nContent-Length: 5\r\n\r\n"
                                   "HTTP/1.1 204\r\nContent-Length: 5\r\n\r\n"});
  EXPECT_EQ(responses.messages, 3);
}

TEST(Headers, AValueCannotStartAnotherField) {
  EXPECT_EQ(Headers({{"X-A", "b\r\nX-B: c"}}).Get("x-a"), "b  X-B: c");
}

}  // namespace
}  // namespace nimbus::http
