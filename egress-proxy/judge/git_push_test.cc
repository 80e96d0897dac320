#include "egress-proxy/judge/git_push.h"

#include <fnmatch.h>
#include <gtest/gtest.h>

#include "common/testing/random_inputs.h"
#include "egress-proxy/judge/judge.h"

namespace nimbus::egress {
namespace {

std::string PacketOf(const std::string& line) { return fmt::format("{:04x}{}", line.size() + 4, line); }

TEST(PushReader, FindsEveryRefHoweverThePushIsWrittenAndCut) {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    RandomInputs random(seed);
    const bool certified = random.Below(2) == 0;
    const std::string id(random.Below(2) == 0 ? 40 : 64, 'a');
    std::string body = random.Below(2) == 0 ? PacketOf("shallow " + id + "\n") : "";
    if (certified)
      body += PacketOf(std::string("push-cert\0 atomic", 17)) + PacketOf("nonce 1\n") + PacketOf("\n");
    Push wanted;
    for (size_t count = 1 + random.Below(4); count > 0; --count) {
      const std::string ref = "refs/r" + random.Text({"a", "/b", "-", "\xc3\xbc", "PACK"}, 5);
      const bool deletes = random.Below(3) == 0;
      (deletes ? wanted.deleted_refs : wanted.refs).push_back(ref);
      body += PacketOf(fmt::format("{} {} {}{}", id, deletes ? std::string(id.size(), '0') : id, ref,
                                   certified ? "\n" : ""));
    }
    if (certified)
      body += PacketOf("-----BEGIN PGP SIGNATURE-----\n") + PacketOf("\n") + PacketOf("push-cert-end\n");
    body += random.Below(2) == 0 ? "0000" + PacketOf("ci.skip") + "0000PACK" : "0000PACK";

    PushReader reader("");
    for (const std::string_view piece : random.Pieces(body)) ASSERT_TRUE(reader.Feed(piece)) << seed;
    ASSERT_TRUE(reader.complete()) << seed;
    ASSERT_EQ(reader.push().refs, wanted.refs) << seed;
    ASSERT_EQ(reader.push().deleted_refs, wanted.deleted_refs) << seed;
  }
}

TEST(FitsRef, AgreesWithFnmatch) {
  RandomInputs random(1);
  for (int round = 0; round < 20000; ++round) {
    const auto text = [&] { return random.Text({"a", "b", "/"}, 4); };
    const std::string ref = text() + text();
    const std::string pattern = text() + (random.Below(4) > 0 ? "*" : "") + text();
    ASSERT_EQ(FitsRef(ref, pattern), fnmatch(pattern.c_str(), ref.c_str(), 0) == 0) << ref << " " << pattern;
  }
}

}  // namespace
}  // namespace nimbus::egress
