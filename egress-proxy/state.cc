#include "egress-proxy/state.h"

#include <fcntl.h>
#include <sys/file.h>

#include "common/base/text.h"
#include "proto/policy/seal.h"

// The file `keys` is a line that names its format, a line with the seed in hex, and the CA as PEM.
// Format 2 differs from 1 only in saying that the folder has had a leak counter.

namespace nimbus::egress {
namespace {

constexpr std::string_view kFormatLine = "nimbus egress-proxy keys 1";
constexpr std::string_view kFormatLineWithCounter = "nimbus egress-proxy keys 2";
constexpr size_t kSeedBytes = 32;

Result<> ReadKeys(const std::string& path, State& state) {
  TRY_ASSIGN(const std::string text, ReadFile(path, 65536));
  const auto [format, rest] = Cut(text, '\n');
  const auto [seed, pem] = Cut(rest, '\n');
  state.seed = Secret(DecodeHex(seed).value_or(""));
  state.has_leak_counter = format == kFormatLineWithCounter;
  if ((format != kFormatLine && !state.has_leak_counter) || state.seed.Reveal().size() != kSeedBytes) {
    return Fail(Error::kInvalid, "cannot load {}: it is damaged, or from a newer version", path);
  }
  TRY_ASSIGN(state.authority, Within("cannot load " + path, Authority::Load(Secret(pem))));
  return {};
}

Result<> WriteKeys(const State& state, std::string_view format, Survives survives) {
  const Secret text(
      fmt::format("{}\n{}\n{}", format, EncodeHex(state.seed.Reveal()), state.authority.Save().Reveal()));
  return WriteFile(state.PathOf("keys"), text.Reveal(), 0600, survives);
}

Result<> MakeKeys(State& state, Survives survives) {
  state.seed = Secret(RandomBytes(kSeedBytes));
  TRY_ASSIGN(state.authority, Authority::Create(WallNow()));
  return WriteKeys(state, kFormatLine, survives);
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
  TRY(Exists(keys) ? ReadKeys(keys, state) : MakeKeys(state, survives));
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

Result<> State::NoteLeakCounter() {
  TRY(WriteKeys(*this, kFormatLineWithCounter, Survives::kPowerLoss));
  has_leak_counter = true;
  return {};
}

}  // namespace nimbus::egress
