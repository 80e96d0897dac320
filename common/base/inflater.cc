#include "common/base/inflater.h"

#define ZLIB_CONST
#include <zlib.h>

namespace nimbus {

Inflater::Inflater() : stream_(std::make_unique<z_stream>()) {
  constexpr int kGzipOrZlib = MAX_WBITS + 32;
  if (inflateInit2(stream_.get(), kGzipOrZlib) != Z_OK) throw std::bad_alloc();
}

Inflater::~Inflater() { inflateEnd(stream_.get()); }

Result<std::string_view> Inflater::Step(std::string_view& input, std::span<char> space) {
  if (at_end_ && input.empty()) return "";
  if (at_end_) inflateReset(stream_.get());
  stream_->next_in = reinterpret_cast<const Bytef*>(input.data());
  stream_->avail_in = static_cast<uInt>(input.size());
  stream_->next_out = reinterpret_cast<Bytef*>(space.data());
  stream_->avail_out = static_cast<uInt>(space.size());
  const int result = inflate(stream_.get(), Z_SYNC_FLUSH);
  if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR) {
    return Fail(Error::kInvalid, "cannot decompress: {}",
                stream_->msg != nullptr ? stream_->msg : zError(result));
  }
  at_end_ = result == Z_STREAM_END;
  input.remove_prefix(input.size() - stream_->avail_in);
  return std::string_view(space.data(), space.size() - stream_->avail_out);
}

}  // namespace nimbus
