// A request is smuggled where two readers of the same bytes disagree, so that is what this looks for.
#include "common/testing/http1_transcript.h"
#include "egress-proxy/intercept/sniff.h"
#include "tests/fuzz/fuzz.h"

namespace nimbus {

void Fuzz(std::string_view input) {
  using http::Http1Transcript;
  for (const auto kind : {Http1Transcript::Kind::kRequest, Http1Transcript::Kind::kResponse}) {
    const Http1Transcript whole(kind, {input});
    const Http1Transcript split(kind, Pieces(input));
    Require(whole.text == split.text && whole.failed == split.failed,
            "how the input is split changes nothing");
    const Http1Transcript forwarded(kind, {whole.text});
    Require(!forwarded.failed && forwarded.messages == whole.messages,
            "the next hop reads the same messages");
  }
  const egress::Protocol early = egress::Sniff(input.substr(0, input.size() / 2));
  Require(early == egress::Protocol::kUndecided || early == egress::Sniff(input), "a sniffed protocol stays");
}

}  // namespace nimbus
