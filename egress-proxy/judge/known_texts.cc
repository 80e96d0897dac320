#include "egress-proxy/judge/known_texts.h"

#include <sodium.h>

#include <utility>

namespace nimbus::egress {
namespace {

// Doubled nine times, three quarters of it are just kMaxKnownTexts.
constexpr size_t kFirstSlots = 683;

}  // namespace

KnownTexts::Hash KnownTexts::HashOf(std::string_view text) const {
  Hash hash{};
  crypto_shorthash_siphashx24(reinterpret_cast<unsigned char*>(hash.data()), Bytes(text), text.size(),
                              Bytes(key_));
  hash[1] |= 1;
  return hash;
}

size_t KnownTexts::SlotFor(const Hash& hash) const {
  size_t slot = (hash[0] >> 32) * slots_.size() >> 32;
  while (slots_[slot][1] != 0 && slots_[slot] != hash) slot = slot + 1 == slots_.size() ? 0 : slot + 1;
  return slot;
}

void KnownTexts::Grow() {
  const size_t count = slots_.empty() ? kFirstSlots : 2 * slots_.size();
  const std::vector<Hash> earlier = std::exchange(slots_, std::vector<Hash>(count));
  for (const Hash& hash : earlier) {
    if (hash[1] != 0) slots_[SlotFor(hash)] = hash;
  }
}

void KnownTexts::Add(std::string_view text, size_t most) {
  if (size_ >= most) return;
  if (4 * size_ >= 3 * slots_.size()) Grow();
  const Hash hash = HashOf(text);
  Hash& slot = slots_[SlotFor(hash)];
  if (slot[1] == 0) ++size_;
  slot = hash;
}

bool KnownTexts::Has(std::string_view text) const {
  return size_ > 0 && slots_[SlotFor(HashOf(text))][1] != 0;
}

}  // namespace nimbus::egress
