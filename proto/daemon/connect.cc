#include "proto/daemon/connect.h"

#include <modp_b64.h>

#include <algorithm>
#include <array>

#include "common/base/json.h"
#include "proto/reader/reader.h"

namespace nimbus::connect_rpc {
namespace {

constexpr size_t kHeaderBytes = 5;
constexpr char kLastFlag = 2;

// In the order of Error::Kind.
constexpr std::array<std::string_view, 8> kCodes = {
    "internal",          "invalid_argument",   "not_found",   "already_exists",
    "permission_denied", "resource_exhausted", "unavailable", "deadline_exceeded"};

std::string Framed(char flags, std::string_view message) {
  std::string frame;
  frame.reserve(kHeaderBytes + message.size());
  frame += flags;
  for (int shift = 24; shift >= 0; shift -= 8) frame += static_cast<char>(message.size() >> shift);
  frame += message;
  return frame;
}

Json ErrorToJson(const Error& error) { return {{"code", kCodes[error.kind]}, {"message", error.message}}; }

Error ErrorFromJson(const Node& node) {
  Error error{node["message"].String("the sandbox gave an error without a message")};
  for (const char* key : {"code", "error"}) {
    const auto* known = std::find(kCodes.begin(), kCodes.end(), node[key].String());
    if (known != kCodes.end()) error.kind = static_cast<Error::Kind>(known - kCodes.begin());
  }
  return error;
}

}  // namespace

std::string EncodeFrame(std::string_view message) { return Framed(0, message); }

std::string EncodeEndOfStream(const Result<>& outcome) {
  return Framed(kLastFlag, outcome ? "{}" : DumpJson({{"error", ErrorToJson(outcome.error())}}));
}

Result<> ReadEndOfStream(std::string_view message) {
  TRY_ASSIGN(const Json json, Within("cannot read the end of a stream", ParseJson(message)));
  Reader reader(json);
  if (const Node error = reader.root()["error"]) return Failure(ErrorFromJson(error));
  return {};
}

void FrameReader::Append(std::string_view data) {
  buffer_.erase(0, std::exchange(taken_, 0));
  buffer_ += data;
}

Result<std::optional<Frame>> FrameReader::Next() {
  std::string_view rest = buffer_;
  rest.remove_prefix(taken_);
  if (rest.size() < kHeaderBytes) return std::nullopt;
  if (rest[0] != 0 && rest[0] != kLastFlag) {
    return Fail(Error::kInvalid,
                "cannot read a frame with flags {:#04x}: only uncompressed frames are supported",
                static_cast<uint8_t>(rest[0]));
  }
  size_t size = 0;
  for (size_t i = 1; i < kHeaderBytes; ++i) size = size << 8 | static_cast<uint8_t>(rest[i]);
  if (size > kMaxMessageBytes) {
    return Fail(Error::kExhausted, "cannot read a frame of {} bytes: the limit is {}", size,
                kMaxMessageBytes);
  }
  if (rest.size() < kHeaderBytes + size) return std::nullopt;
  taken_ += kHeaderBytes + size;
  return Frame{rest[0] == kLastFlag, rest.substr(kHeaderBytes, size)};
}

std::string_view CodeName(Error::Kind kind) { return kCodes[kind]; }

Error ReadError(std::string_view body) {
  const Result<Json> json = ParseJson(body);
  if (!json) return {"the sandbox gave an error that is not JSON"};
  Reader reader(*json);
  return ErrorFromJson(reader.root());
}

void AppendBytes(std::string& text, std::string_view bytes) {
  const size_t start = text.size();
  const size_t size = bytes.size();
  text.resize(start + modp_b64_encode_len(size));
  text.resize(start + modp_b64_encode(&text[start], bytes.data(), size));
}

std::optional<std::string> DecodeBytes(std::string_view text) {
  // Protobuf's JSON also permits the URL alphabet and no padding.
  std::string standard;
  if (text.size() % 4 != 0 || text.find('-') != text.npos || text.find('_') != text.npos) {
    standard = text;
    std::replace(standard.begin(), standard.end(), '-', '+');
    std::replace(standard.begin(), standard.end(), '_', '/');
    standard.append((4 - text.size() % 4) % 4, '=');
    text = standard;
  }
  const size_t size = text.size();
  std::string bytes(modp_b64_decode_len(size), '\0');
  const size_t decoded = modp_b64_decode(bytes.data(), text.data(), size);
  if (decoded > bytes.size()) return std::nullopt;
  bytes.resize(decoded);
  return bytes;
}

}  // namespace nimbus::connect_rpc
