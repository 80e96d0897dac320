#include "egress-proxy/credentials/masker.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "common/testing/random_inputs.h"

namespace nimbus::egress {
namespace {

std::string Streamed(Masker masker, const std::vector<std::string_view>& pieces) {
  std::string streamed;
  const Masker::Sink sink = [&](std::string_view data) { streamed += data; };
  for (const std::string_view piece : pieces) masker.Feed(piece, sink);
  masker.Flush(sink);
  return streamed;
}

// Each byte in a spelling of its own.
std::string Misspelled(std::string_view text, RandomInputs& random) {
  const std::string_view formats[] = {"{:c}",      "%{:02x}",     "%{:02X}",   "%25{:02X}", "\\u{:04x}",
                                      "\\u{:04X}", "\\\\u{:04x}", "\\x{:02x}", "&#{};",     "&#x{:X};"};
  std::string spelled;
  for (const int byte : text)
    spelled += fmt::format(fmt::runtime(formats[random.Below(std::size(formats))]), byte);
  return spelled;
}

TEST(Masker, HoweverAStreamIsSplitItIsMaskedLikeTheWhole) {
  RandomInputs random(9);
  for (int i = 0; i < 5000; ++i) {
    const std::string one = "a" + random.Text({"a", "b"}, 6);
    const std::string two = "b" + random.Text({"a", "b", "c"}, 3);
    const std::string text = random.Text({"a", "b", "c", " ", "\n", one, two}, 60);
    std::string expected = text;
    for (size_t at = 0; at < text.size(); ++at) {
      for (const std::string& secret : {one, two}) {
        if (text.compare(at, secret.size(), secret) == 0)
          expected.replace(at, secret.size(), secret.size(), '*');
      }
    }
    ASSERT_EQ(Streamed(Masker({one, two}), random.Pieces(text)), expected)
        << one << " " << two << " " << text;
  }
}

TEST(Masker, S2_AnyMixOfEscapesIsMaskedAndNoPartOfASecretIs) {
  RandomInputs random(10);
  for (int i = 0; i < 3000; ++i) {
    const std::string most =
        "k" + random.Text({"a", "Z", "7", "/", "+", "=", "%", "\\", "&", "\"", " "}, 150);
    const std::string secret = most + "q";
    const Masker masker({secret});
    const std::string echo = Misspelled(secret, random);
    const std::string whole = "<" + echo + ">";
    ASSERT_EQ(Streamed(masker, random.Pieces(whole)), "<" + std::string(echo.size(), '*') + ">") << echo;
    const std::string part = "<" + Misspelled(most + "r", random) + ">";
    ASSERT_EQ(Streamed(masker, random.Pieces(part)), part);
  }
}

TEST(Masker, S2_KnowsHowCommonLibrariesSpell) {
  const std::pair<std::string_view, std::string_view> echoes[] = {
      {"a/b+c==", R"(a/b+c\u003d\u003d)"},
      {"a/b+c==", R"(a/b\u002Bc==)"},
      {"a/b+c==", "a/b%2Bc%3D%3D"},
      {"a/b+c==", "a&sol;b&plus;c&equals;="},
      {"a/b+c==", "a/b c=="},
      {"a/b+c==", R"(a\\\/b+c==)"},
      {"a b<'>&\"", "a+b&lt;&apos;&gt;&amp;&quot;"},
      {"pass\xc3\xa9", R"(pass\u00e9)"},
      {"pass\xc3\xa9", R"(pass\u00c3\u00a9)"},
      {"pass\xe2\x82\xac", "pass&#8364;"},
      {"pass\xf0\x9f\x94\x91", R"(pass\ud83d\udd11)"},
  };
  for (const auto& [secret, echo] : echoes)
    EXPECT_EQ(Masker({secret}).Masked(echo), std::string(echo.size(), '*'));
}

TEST(Masker, S1_HoldsBackByLengthAndLineEndsAlone) {
  Masker masker({"secret"});
  const auto feed = [&](std::string_view data) {
    std::string released;
    masker.Feed(data, [&](std::string_view piece) { released += piece; });
    return released;
  };
  EXPECT_EQ(feed("a sec"), "");
  EXPECT_EQ(feed("ond\nsecret"), "a second\n");
  EXPECT_EQ(feed("\r"), "******\r");
  EXPECT_EQ(feed(std::string(6 * kLongestSpelling + 2, '.')), "...");
}

}  // namespace
}  // namespace nimbus::egress
