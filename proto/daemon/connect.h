// The Connect protocol with JSON messages: its frames and its errors. Nothing here does I/O.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/result.h"

namespace nimbus::connect_rpc {

inline constexpr std::string_view kStreamContentType = "application/connect+json";
inline constexpr size_t kMaxMessageBytes = 4 * 1024 * 1024;

struct Frame {
  bool last = false;  // The end of the stream; ReadEndOfStream tells how it went.
  std::string_view message;
};

std::string EncodeFrame(std::string_view message);

// The last frame of a response.
std::string EncodeEndOfStream(const Result<>& outcome);
Result<> ReadEndOfStream(std::string_view message);

// Cuts untrusted bytes into frames.
class FrameReader {
 public:
  // Invalidates the frames handed out so far.
  void Append(std::string_view data);

  // Nothing until a frame is whole. A bad header is refused as soon as it is there, and for good.
  Result<std::optional<Frame>> Next();

  // Whether the bytes so far stop inside a frame.
  bool incomplete() const { return taken_ < buffer_.size(); }

 private:
  std::string buffer_;
  size_t taken_ = 0;
};

// "not_found", "invalid_argument" and so on.
std::string_view CodeName(Error::Kind kind);

// Reads the body of a failed unary call, or of any other refusal by sandboxd or the gateway.
Error ReadError(std::string_view body);

// Base64 for `bytes` fields. Several times faster than that of common/base/crypto.h, and not for secrets.
void AppendBytes(std::string& text, std::string_view bytes);
std::optional<std::string> DecodeBytes(std::string_view text);

}  // namespace nimbus::connect_rpc
