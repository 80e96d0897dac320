#include "egress-proxy/judge/json_calls.h"

#include <gtest/gtest.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/testing/random_inputs.h"

namespace nimbus::egress {
namespace {

// As a server would that ignores the case of keys, and takes the first or the last that fits.
Json LooseMember(const Json& object, std::string_view wanted, bool last) {
  Json found;
  for (const auto& [key, value] : object.items()) {
    if (EqualsIgnoringCase(key, wanted) && (last || found.is_null())) found = value;
  }
  return found;
}

TEST(ReadMcpCall, NamesTheToolThatALooseServerWouldCall) {
  RandomInputs random(1);
  int calls = 0;
  for (int round = 0; round < 20000; ++round) {
    const std::string params = random.Text(
        {R"("name":"a",)", R"("Name":"b",)", R"("n\u0061me":"c",)", R"("arguments":{"name":"d"},)"}, 2);
    const std::string members =
        random.Text({R"("method":"tools/call",)", R"("method":"ping",)", R"("Method":"tools/call",)",
                     R"("Params":{"name":"e"},)", R"("id":1,)"},
                    3);
    const std::string body =
        fmt::format(R"({{{}"params":{{{}"_meta":1}},"jsonrpc":"2.0"}})", members, params);
    const auto tools = ReadMcpCall({{"Content-Type", "application/json"}}, body);
    if (!tools) continue;
    for (const bool last : {false, true}) {
      const Json message = Json::parse(body);
      const bool calls_tool = LooseMember(message, "method", last) == "tools/call";
      const Json tool = LooseMember(LooseMember(message, "params", last), "name", last);
      ASSERT_EQ(Json(*tools), calls_tool ? Json::array({tool}) : Json::array()) << body;
      calls += calls_tool ? 1 : 0;
    }
  }
  EXPECT_GT(calls, 100);
}

}  // namespace
}  // namespace nimbus::egress
