// Pieces of binary protocols.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace nimbus {

// Removes up to `count` bytes from the beginning of `data`, and returns them.
constexpr std::string_view TakeFront(std::string_view& data, size_t count) {
  const std::string_view front = data.substr(0, count);
  data.remove_prefix(front.size());
  return front;
}

// `bytes` are eight at most.
constexpr uint64_t ReadBigEndian(std::string_view bytes) {
  uint64_t number = 0;
  for (const unsigned char byte : bytes) number = number << 8 | byte;
  return number;
}

// The lowest `size` bytes of `number`.
inline std::string BigEndian(uint64_t number, size_t size) {
  std::string bytes;
  for (size_t i = size; i > 0; --i) bytes += static_cast<char>(number >> (8 * (i - 1)));
  return bytes;
}

}  // namespace nimbus
