// The URLs and header values that a charged read can name by number. No I/O.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/crypto.h"
#include "egress-proxy/limits.h"

namespace nimbus::egress {

// Keeps a keyed hash of 128 bits for each, since a false match would let a whole URL out. It never forgets.
class KnownTexts {
 public:
  // Does nothing once `most` are known.
  void Add(std::string_view text, size_t most = kMaxLearnedTexts);
  bool Has(std::string_view text) const;
  size_t size() const { return size_; }

 private:
  using Hash = std::array<uint64_t, 2>;  // All zero in an empty slot.

  Hash HashOf(std::string_view text) const;
  // The slot that has it, or else the empty one where it belongs.
  size_t SlotFor(const Hash& hash) const;
  void Grow();

  std::string key_ = RandomBytes(16);
  std::vector<Hash> slots_;
  size_t size_ = 0;
};

}  // namespace nimbus::egress
