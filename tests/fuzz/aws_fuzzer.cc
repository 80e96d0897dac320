#include "common/base/text.h"
#include "egress-proxy/credentials/aws_signer.h"
#include "tests/fuzz/fuzz.h"

namespace nimbus {

// The first line is the target, and the others are headers.
void Fuzz(std::string_view input) {
  const auto [target, fields] = Cut(input, '\n');
  for (const bool presigned : {false, true}) {
    http::RequestHead head{.target = "/" + std::string(target), .authority = "aws.test"};
    for (const std::string_view line : Split(fields, '\n'))
      head.headers.Add(Cut(line, ':').first, Cut(line, ':').second);
    std::ignore = egress::AwsSignatureNeedsBody(head);
    const std::string path(head.path());
    const AwsKey key{"id", "secret-key", "token"};
    const Result<Secret> first = egress::SignForAws(head, presigned, key, "");
    if (!first) continue;
    Require(head.path() == path, "signing leaves the path that was judged");
    const Result<Secret> second = egress::SignForAws(head, presigned, key, "");
    Require(second.has_value(), "a request that has been signed can be read again");
  }
}

}  // namespace nimbus
