#include <string>

#include "egress-proxy/judge/git_fetch.h"
#include "tests/fuzz/fuzz.h"

namespace nimbus {

void Fuzz(std::string_view input) {
  std::ignore = egress::IsGitFetchBody(input, "gzip");
  if (!egress::IsGitFetchBody(input, "")) return;
  Require(!egress::IsGitFetchBody(std::string(input) + "PACK", ""), "nothing rides behind a fetch request");
}

}  // namespace nimbus
