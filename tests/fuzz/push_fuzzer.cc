#include "egress-proxy/judge/git_push.h"
#include "proto/policy/policy.h"
#include "tests/fuzz/fuzz.h"

namespace nimbus {

void Fuzz(std::string_view input) {
  std::ignore = egress::PushReader("gzip").Feed(input);
  egress::PushReader whole("");
  const bool is_push = whole.Feed(input) && whole.End();
  egress::PushReader in_pieces("");
  bool fed = true;
  for (const std::string_view piece : Pieces(input)) fed = fed && in_pieces.Feed(piece);
  Require(is_push == (fed && in_pieces.End()), "where a body is cut makes no difference");
  if (!is_push) return;
  Require(whole.push().refs == in_pieces.push().refs, "nor does it to the refs");
  for (const std::string& ref : whole.push().refs) Require(IsRefName(ref), "each is a ref that git takes");
  std::ignore = egress::RejectPush(whole.push(), "reason", input);
}

}  // namespace nimbus
