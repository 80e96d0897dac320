#include "egress-proxy/judge/method_override.h"

#include <gtest/gtest.h>

#include "common/testing/random_inputs.h"

namespace nimbus::egress {
namespace {

TEST(FormScanner, S13_FindsInAnySplitOfAFormWhatIsFoundInAQuery) {
  RandomInputs random(13);
  int found = 0;
  for (int i = 0; i < 20000; ++i) {
    std::string form;
    for (size_t fields = 1 + random.Below(3); fields > 0; --fields) {
      form += random.Text(
          {"+", "%20", "[", "%5D", "_method", "%5f%6D%65%74%68%6F%64", ".METHOD", "x", "%", "%00"}, 4);
      form += "=" + random.Text({"1", "_method="}, 2) + (random.Below(2) == 0 ? "&" : ";");
    }
    FormScanner scanner;
    for (const std::string_view piece : random.Pieces(form)) scanner.Feed(piece);
    ASSERT_EQ(scanner.found(), HasOverrideParameter(form)) << form;
    found += scanner.found() ? 1 : 0;
  }
  EXPECT_GT(found, 2000);
  EXPECT_LT(found, 18000);
}

}  // namespace
}  // namespace nimbus::egress
