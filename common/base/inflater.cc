#include "common/base/inflater.h"

#define ZLIB_CONST
#include <zlib.h>

namespace nimbus {
namespace {

bool BeginsHeader(char byte) { return byte == 0x1f || (byte & 0x0f) == Z_DEFLATED; }

}  // namespace

Inflater::Inflater(bool may_be_raw) : stream_(std::make_unique<z_stream>()), may_be_raw_(may_be_raw) {
  constexpr int kGzipOrZlib = MAX_WBITS + 32;
  if (inflateInit2(stream_.get(), kGzipOrZlib) != Z_OK) throw std::bad_alloc();
}

Inflater::~Inflater() { inflateEnd(stream_.get()); }

Result<std::string_view> Inflater::Step(std::string_view& input, std::span<char> space) {
  // An archive may be padded to a whole number of blocks.
  if (at_end_) input.remove_prefix(std::min(input.find_first_not_of('\0'), input.size()));
  if (at_end_ && input.empty()) return "";
  if (at_end_) inflateReset(stream_.get());
  if (may_be_raw_ && !input.empty()) {
    may_be_raw_ = false;
    if (!BeginsHeader(input.front())) inflateReset2(stream_.get(), -MAX_WBITS);
  }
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

Result<> Inflater::Feed(std::string_view input, const std::function<Result<>(std::string_view)>& take) {
  char space[16384];
  bool output_waits = false;
  while (output_waits || !input.empty()) {
    TRY_ASSIGN(const std::string_view plain, Step(input, space));
    TRY(take(plain));
    output_waits = plain.size() == sizeof space;
  }
  return {};
}

}  // namespace nimbus
