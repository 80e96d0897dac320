#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "egress-proxy/credentials/spelling.h"

namespace nimbus::egress {

struct Span {
  size_t begin;
  size_t end;

  auto operator<=>(const Span&) const = default;
};

// Finds a whole secret in untrusted text, with each of its characters in any spelling. It never reports a
// part of one, which would confirm a guess. No I/O.
class SecretFinder {
 public:
  // The secret is not empty, and outlives the finder.
  explicit SecretFinder(std::string_view secret);

  // No occurrence is longer.
  size_t longest() const { return secret_.size() * kLongestSpelling; }

  // Adds the occurrences that begin before `limit`, in no order. They may overlap.
  void Find(std::string_view text, size_t limit, std::vector<Span>& found) const;

 private:
  // Bit i says that the secret's beginning, from its byte i on, can be read from here.
  using Progress = uint64_t;
  using Recent = std::array<Progress, 2 * kLongestEscape>;  // By position in the text, as a ring.
  static constexpr size_t kBeginningBytes = 64;

  bool MayHold(char c) const { return alphabet_[static_cast<unsigned char>(c)]; }
  bool MayHoldBlock(const char* bytes) const;
  Progress Before(char c, Progress after) const;
  Progress BeforeEscapes(std::string_view text, size_t at, const Recent& recent) const;
  std::optional<Span> NextRun(std::string_view text, size_t from, size_t limit) const;
  void FindInRun(std::string_view text, Span run, size_t limit, std::vector<Span>& found) const;
  std::optional<size_t> LengthAt(std::string_view text) const;

  std::string_view secret_;
  size_t beginning_;  // How many of its bytes Progress follows.
  Progress last_place_;
  std::array<Progress, 256> places_{};  // Where each byte stands among those.
  std::array<bool, 256> alphabet_{};    // The bytes that an occurrence may hold.
};

}  // namespace nimbus::egress
