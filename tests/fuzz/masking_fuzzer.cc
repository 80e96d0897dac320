// The input is a secret, a space, and a text. However that is split, no occurrence is left in it.
#include <algorithm>

#include "common/base/text.h"
#include "egress-proxy/credentials/masker.h"
#include "tests/fuzz/fuzz.h"

namespace nimbus {

void Fuzz(std::string_view input) {
  const auto [secret, text] = Cut(input, ' ');
  const auto unfit = [](unsigned char c) { return c < ' ' || c == '*'; };
  if (secret.empty() || std::ranges::any_of(secret, unfit)) return;
  egress::Masker masker({secret});
  const std::string whole = masker.Masked(text);
  std::string streamed;
  const egress::Masker::Sink sink = [&](std::string_view data) { streamed += data; };
  for (const std::string_view piece : Pieces(text)) masker.Feed(piece, sink);
  masker.Flush(sink);
  Require(streamed == whole, "a stream is masked like the whole");
  Require(whole.size() == text.size() && whole.find(secret) == whole.npos, "each occurrence is masked");
  Require(!masker.Finds(whole), "no spelling is left");
  if (std::ranges::any_of(text, egress::BeginsEscape) || secret.find('+') != secret.npos) return;
  std::string expected(text);
  for (size_t at = text.find(secret); at != text.npos; at = text.find(secret, at + 1)) {
    expected.replace(at, secret.size(), secret.size(), '*');
  }
  Require(whole == expected, "nothing else is masked");
}

}  // namespace nimbus
