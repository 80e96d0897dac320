#include "egress-proxy/intercept/dns.h"
#include "tests/fuzz/fuzz.h"

namespace nimbus {

void Fuzz(std::string_view input) {
  static egress::SyntheticNames names(*Cidr::Parse("198.19.0.0/16"));
  const std::string answer = egress::AnswerDns(input, names);
  if (answer.empty()) return;
  Require(answer.size() <= 512 && answer.substr(0, 2) == input.substr(0, 2),
          "an answer is small, with its id");
  Require(egress::AnswerDns(answer, names).empty(), "an answer gets no answer");
  if (!egress::RecordQuestionIn(input)) return;
  const std::string records = egress::AnswerWithRecords(input, {.records = {std::string(input)}}, 512);
  Require(records.size() <= 512, "records that do not fit are left out");
}

}  // namespace nimbus
