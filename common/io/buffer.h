#pragma once

#include <sys/uio.h>

#include <span>
#include <string_view>

namespace nimbus {

// A queue of bytes in fixed blocks. It never moves what it holds, and owns no memory while empty.
class Buffer {
 public:
  // The most that one TLS record carries.
  static constexpr size_t kBlockSize = 16384;

  Buffer() = default;
  Buffer(const Buffer&) = delete;
  ~Buffer() { Clear(); }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  void Append(std::string_view data);

  // The first stretch of contiguous bytes.
  std::string_view Front() const;

  // Describes the first stretches, for writev. Returns how many of `parts` it filled.
  size_t Gather(std::span<iovec> parts) const;

  void Consume(size_t count);
  void Clear() { Consume(size_); }

 private:
  struct Block;
  struct Spares;
  static Spares& spares();

  Block* first_ = nullptr;
  Block* last_ = nullptr;
  size_t size_ = 0;
};

}  // namespace nimbus
