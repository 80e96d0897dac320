#include "egress-proxy/judge/json_calls.h"
#include "proto/policy/policy.h"
#include "tests/fuzz/fuzz.h"

namespace nimbus {

void Fuzz(std::string_view input) {
  std::ignore = egress::ReadLfsCall({{"Content-Type", "application/vnd.git-lfs+json"}}, input);
  const http::Headers headers = {{"Content-Type", "application/json"}};
  const auto tools = egress::ReadMcpCall(headers, input);
  if (!tools) return;
  for (const std::string& tool : *tools) Require(IsToolName(tool), "each tool could stand in a rule");
  Require(!egress::ReadMcpCall(headers, std::string(input) + "{}"), "nothing rides behind a call");
}

}  // namespace nimbus
