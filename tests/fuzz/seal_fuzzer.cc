// The seal key is public, so a workload can seal any bytes. The input is tried as those, and then as a header
// and a query in which each '$' is a real seal.
#include <sodium.h>

#include "common/base/text.h"
#include "egress-proxy/credentials/unsealer.h"
#include "tests/fuzz/fuzz.h"

namespace nimbus {
namespace {

// Made here, so that the fuzzer cannot learn it from a comparison.
const std::string& RealSecret() {
  static const std::string secret = EncodeHex(RandomBytes(300));
  return secret;
}

egress::Unsealer& TheUnsealer() {
  static egress::Unsealer unsealer(Secret(std::string(32, 'k')), /*listed_only=*/false);
  return unsealer;
}

std::string MakeRealSeal() {
  Credential credential{.name = "TOKEN", .scope = {.query = {"key"}}, .secret = Secret(RealSecret())};
  credential.scope.hosts.Add(*HostPattern::Parse("rw.test"));
  return *Seal(credential, TheUnsealer().public_key());
}

bool Reveals(const std::string& text, const char* host) {
  http::RequestHead head{.target = "/?" + text, .headers = {{"Authorization", text}, {"Referer", text}}};
  TheUnsealer().Swap(head, {*HostName::Parse(host), 443, true}, WallTime());
  const auto holds = [](std::string_view place) { return place.find(RealSecret()) != place.npos; };
  Require(!holds(*head.headers.Get("referer")), "a secret goes only into its own headers");
  return holds(head.target) || holds(*head.headers.Get("authorization"));
}

}  // namespace

void Fuzz(std::string_view input) {
  std::string box(input.size() + crypto_box_SEALBYTES, 0);
  Require(
      crypto_box_seal(MutableBytes(box), Bytes(input), input.size(), Bytes(TheUnsealer().public_key())) == 0,
      "it can be sealed");
  Reveals(std::string(kSealMarker) + EncodeBase64(box, Base64::kUrl), "rw.test");

  static const std::string seal = MakeRealSeal();
  std::string text;
  for (const char c : input.substr(0, 512)) c == '$' ? text += seal : text += c;
  Require(Reveals(text, "rw.test") || input != "Bearer $", "a secret goes to its host");
  Require(!Reveals(text, "ro.test"), "a secret goes to no other host");
}

}  // namespace nimbus
