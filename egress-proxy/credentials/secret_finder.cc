// Three steps, each on what the one before has left. Most text is skipped because it has no long enough run
// of the bytes that tokens are made of. A run is read backwards with the shift-and method, which takes the
// same time for a near miss as for any other text. Where the secret's beginning stands, all of it is
// compared.
#include "egress-proxy/credentials/secret_finder.h"

#include <algorithm>

#include "common/base/text.h"

namespace nimbus::egress {
namespace {

constexpr std::array<bool, 256> kTokenBytes = [] {
  std::array<bool, 256> bytes{};
  for (char c = ' '; c <= '~'; ++c) bytes[c] = IsAlphanumeric(c);
  for (const char c : std::string_view("-_./+=%\\&#;")) bytes[c] = true;
  return bytes;
}();

constexpr std::array<bool, 256> kEscapeBytes = [] {
  std::array<bool, 256> bytes{};
  for (char c = ' '; c <= '~'; ++c) bytes[c] = BeginsEscape(c);
  return bytes;
}();

constexpr size_t kBlock = 8;

// Only a secret that is full of escapes of its own can be read in more ways than this, for each of its bytes.
constexpr size_t kMostAttempts = 16;

bool IsAlike(char a, char b) { return a == b || a == Twin(b); }

}  // namespace

SecretFinder::SecretFinder(std::string_view secret)
    : secret_(secret),
      beginning_(std::min(secret.size(), kBeginningBytes)),
      last_place_(Progress{1} << (beginning_ - 1)),
      alphabet_(kTokenBytes) {
  for (size_t i = 0; i < secret.size(); ++i) {
    for (const unsigned char byte : {secret[i], Twin(secret[i])}) {
      alphabet_[byte] = true;
      if (i < beginning_) places_[byte] |= Progress{1} << i;
    }
  }
}

void SecretFinder::Find(std::string_view text, size_t limit, std::vector<Span>& found) const {
  limit = std::min(limit, text.size());
  const std::string_view beginnings = text.substr(0, limit + beginning_ * kLongestSpelling + kLongestEscape);
  size_t from = 0;
  while (const auto run = NextRun(beginnings, from, limit)) {
    FindInRun(text, *run, limit, found);
    from = run->end;
  }
}

// Without a branch for each byte, which would mostly be mispredicted.
bool SecretFinder::MayHoldBlock(const char* bytes) const {
  unsigned all = 1;
#pragma GCC unroll 8
  for (size_t i = 0; i < kBlock; ++i) all &= static_cast<unsigned>(MayHold(bytes[i]));
  return all != 0;
}

std::optional<Span> SecretFinder::NextRun(std::string_view text, size_t from, size_t limit) const {
  while (from < limit && from + beginning_ <= text.size()) {
    size_t end = from + beginning_;
    size_t begin = end;
    if (beginning_ >= 2 * kBlock && !MayHoldBlock(text.data() + end - kBlock)) {
      from = end - kBlock + 1;
      continue;
    }
    while (begin > from && MayHold(text[begin - 1])) --begin;
    if (begin == from) {
      while (end + kBlock <= text.size() && MayHoldBlock(text.data() + end)) end += kBlock;
      while (end < text.size() && MayHold(text[end])) ++end;
      return Span{begin, end};
    }
    from = begin;
  }
  return std::nullopt;
}

SecretFinder::Progress SecretFinder::Before(char c, Progress after) const {
  return (after >> 1 | last_place_) & places_[static_cast<unsigned char>(c)];
}

SecretFinder::Progress SecretFinder::BeforeEscapes(std::string_view text, size_t at,
                                                   const Recent& recent) const {
  Progress progress = 0;
  for (const Reading& reading : Readings(text.substr(at))) {
    Progress escaped = recent[(at + reading.length) % recent.size()];
    for (size_t i = reading.size; i-- > 0;) escaped = Before(reading.bytes[i], escaped);
    progress |= escaped;
  }
  return progress;
}

void SecretFinder::FindInRun(std::string_view text, Span run, size_t limit, std::vector<Span>& found) const {
  const char* const bytes = text.data();
  Recent recent{};
  Progress progress = 0;
  for (size_t at = run.end; at-- > run.begin;) {
    progress = Before(bytes[at], progress);
    if (kEscapeBytes[static_cast<unsigned char>(bytes[at])]) [[unlikely]]
      progress |= BeforeEscapes(text.substr(0, run.end), at, recent);
    recent[at % recent.size()] = progress;
    if ((progress & 1) != 0 && at < limit) [[unlikely]] {
      if (const auto length = LengthAt(text.substr(at, longest()))) found.push_back({at, at + *length});
    }
  }
}

// Of the occurrence with which `text` begins. Longer escapes are tried first.
std::optional<size_t> SecretFinder::LengthAt(std::string_view text) const {
  struct Attempt {
    size_t read;
    size_t matched;
  };
  std::vector<Attempt> attempts{{0, 0}};
  size_t furthest = 0;
  for (size_t left = kMostAttempts * (secret_.size() + 1); left > 0; --left) {
    if (attempts.empty()) return std::nullopt;
    const auto [read, matched] = attempts.back();
    attempts.pop_back();
    if (matched == secret_.size()) return read;
    furthest = std::max(furthest, read);
    if (read == text.size()) continue;
    for (const Reading& reading : Readings(text.substr(read))) {
      if (std::ranges::equal(secret_.substr(matched, reading.size), reading.meaning(), IsAlike))
        attempts.push_back({read + reading.length, matched + reading.size});
    }
  }
  return furthest;  // In doubt, it is the secret.
}

}  // namespace nimbus::egress
