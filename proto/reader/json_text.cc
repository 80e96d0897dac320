#include "proto/reader/json_text.h"

#include "common/base/json.h"

namespace nimbus {

Result<> VisitJsonText(std::string_view text, const std::function<void(const Node&)>& visit) {
  TRY_ASSIGN(const Json document, ParseJson(text, Fractions::kAsWritten));
  Reader reader(document);
  visit(reader.root());
  TRY(reader.Finish(true));
  return {};
}

}  // namespace nimbus
