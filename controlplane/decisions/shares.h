// Who may keep how many requests open, so that none can take them all. No I/O.
#pragma once

#include <cstddef>

namespace nimbus {

// All in descriptors: a caller who waits takes one, and a stream to a sandbox two. A share is one sandbox's
// previews, or its commands and files, or those who wait for it.
struct ShareUse {
  size_t capacity = 0;  // The server's connections.
  size_t total = 0;
  size_t own = 0;
};

// sandboxd takes 4,096 connections, and needs some for the server and for the other share.
inline constexpr size_t kLargestShare = 2 * 3584;
inline constexpr size_t kSmallShare = 32;

// A share may grow to twice what is left free of a common part. A small one may also use half of the rest,
// and the other half is always free for short requests.
constexpr bool MayGrow(const ShareUse& use) {
  const size_t common = use.capacity / 8 * 7;
  if (use.own < kSmallShare) return use.total < use.capacity / 16 * 15;
  return use.own < kLargestShare && use.total < common && use.own < 2 * (common - use.total);
}

}  // namespace nimbus
