#include "egress-proxy/state.h"

#include <fcntl.h>
#include <sys/file.h>

#include "common/base/text.h"
#include "proto/policy/seal.h"

// The file `keys` is a line that names its format, a line with the seed in hex, and the CA as PEM.

namespace nimbus::egress {
namespace {

constexpr std::string_view kFormatLine = "nimbus egress-proxy keys 1";
constexpr size_t kSeedBytes = 32;

Result<> ReadKeys(const std::string& path, State& state) {
  TRY_ASSIGN(const std::string text, ReadFile(path, 65536));
  const auto [format, rest] = Cut(text, '\n');
  const auto [seed, pem] = Cut(rest, '\n');
  state.seed = Secret(DecodeHex(seed).value_or(""));
  if (format != kFormatLine || state.seed.Reveal().size() != kSeedBytes) {
    return Fail(Error::kInvalid, "cannot load {}: it is damaged, or from a newer version", path);
  }
  TRY_ASSIGN(state.authority, Within("cannot load " + path, Authority::Load(Secret(pem))));
  return {};
}

Result<> MakeKeys(const std::string& path, State& state, Survives survives) {
  state.seed = Secret(RandomBytes(kSeedBytes));
  TRY_ASSIGN(state.authority, Authority::Create(WallNow()));
  const Secret text(fmt::format("{}\n{}\n{}", kFormatLine, EncodeHex(state.seed.Reveal()),
                                state.authority.Save().Reveal()));
  return WriteFile(path, text.Reveal(), 0600, survives);
}

}  // namespace

Result<State> State::Open(const std::string& dir, Survives survives) {
  State state{.dir = dir};
  TRY(MakeDirectories(dir, 0700));
  TRY_ASSIGN(state.lock, OpenFile(dir, O_RDONLY | O_DIRECTORY));
  if (flock(state.lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return Fail(Error::kConflict, "cannot use {}: another egress-proxy is running on it", dir);
  }
  const std::string keys = state.PathOf("keys");
  TRY(Exists(keys) ? ReadKeys(keys, state) : MakeKeys(keys, state, survives));
  for (const auto& [name, text] :
       {std::pair("ca.pem", state.authority.CertificatePem()),
        std::pair("seal.pub", EncodeHex(SealKey(state.seed).public_key()) + "\n"),
        std::pair("audit.pub", EncodeHex(SigningKey(state.seed).public_key()) + "\n")}) {
    // Not written again when it is there: a restart must work on a full disk.
    if (ReadFile(state.PathOf(name), 65536).value_or("") != text)
      TRY(WriteFile(state.PathOf(name), text, 0644));
  }
  return state;
}

}  // namespace nimbus::egress
