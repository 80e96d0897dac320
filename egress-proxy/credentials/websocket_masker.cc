#include "common/base/bytes.h"
#include "egress-proxy/credentials/body_masker.h"

namespace nimbus::egress {
namespace {

// Of a frame's first byte (RFC 6455, section 5.2).
constexpr unsigned kFinal = 0x80;
constexpr unsigned kExtensions = 0x70;
constexpr unsigned kOpcode = 0x0f;
constexpr unsigned kControl = 0x08;
constexpr unsigned kContinuation = 0x00;

// Of its second.
constexpr unsigned kScrambled = 0x80;
constexpr unsigned kTwoByteLength = 126;
constexpr unsigned kEightByteLength = 127;

size_t HeaderSize(std::string_view header) {
  if (header.size() < 2) return 2;
  const unsigned length = header[1] & 0x7f;
  return length == kTwoByteLength ? 4 : length == kEightByteLength ? 10 : 2;
}

uint64_t PayloadSize(std::string_view header) {
  return ReadBigEndian(header.substr(header.size() == 2 ? 1 : 2));
}

std::string Header(unsigned first_byte, size_t payload_size) {
  const std::string first = BigEndian(first_byte, 1);
  if (payload_size < kTwoByteLength) return first + BigEndian(payload_size, 1);
  if (payload_size <= 0xffff) return first + BigEndian(kTwoByteLength, 1) + BigEndian(payload_size, 2);
  return first + BigEndian(kEightByteLength, 1) + BigEndian(payload_size, 8);
}

class WebSocket final : public BodyMasker {
 public:
  WebSocket(Masker& masker, Masker::Sink sink) : masker_(masker), sink_(std::move(sink)) {}

  Result<> Step(std::string_view& data) override {
    if (header_.size() < HeaderSize(header_)) {
      header_ += TakeFront(data, HeaderSize(header_) - header_.size());
      if (header_.size() < HeaderSize(header_)) return {};
      TRY(BeginFrame());
    }
    const std::string_view payload = TakeFront(data, payload_left_);
    payload_left_ -= payload.size();
    if (IsControl()) {
      control_payload_ += payload;
    } else if (fragmented_) {
      masker_.Feed(payload, [this](std::string_view masked) { SendFragment(0, masked); });
    } else {
      masker_.Feed(payload, sink_);
    }
    if (payload_left_ == 0) EndFrame();
    return {};
  }

  // What is held belongs to a message that never ended, which no client would deliver.
  Result<> Finish() override { return {}; }

 private:
  bool IsControl() const { return (header_[0] & kControl) != 0; }
  bool IsFinal() const { return (header_[0] & kFinal) != 0; }

  Result<> BeginFrame() {
    if ((header_[0] & kExtensions) != 0 || (header_[1] & kScrambled) != 0)
      return Fail(Error::kInvalid, "a WebSocket frame is compressed or scrambled");
    payload_left_ = PayloadSize(header_);
    if (IsControl()) {
      if (payload_left_ >= kTwoByteLength)
        return Fail(Error::kInvalid, "a WebSocket control frame is too long");
      return {};
    }
    const unsigned opcode = header_[0] & kOpcode;
    if (fragmented_ != (opcode == kContinuation))
      return Fail(Error::kInvalid, "the fragments of a WebSocket message are out of order");
    if (fragmented_) return {};
    fragmented_ = !IsFinal();
    next_opcode_ = opcode;
    if (!fragmented_) sink_(header_);
    return {};
  }

  void EndFrame() {
    if (IsControl()) {
      sink_(header_ + masker_.Masked(std::exchange(control_payload_, {})));
    } else if (!fragmented_) {
      masker_.Flush(sink_);
    } else if (IsFinal()) {
      std::string rest;
      masker_.Flush([&](std::string_view masked) { rest = masked; });
      SendFragment(kFinal, rest);
      fragmented_ = false;
    }
    header_.clear();
  }

  void SendFragment(unsigned flags, std::string_view payload) {
    sink_(Header(flags | std::exchange(next_opcode_, kContinuation), payload.size()));
    sink_(payload);
  }

  Masker& masker_;
  Masker::Sink sink_;
  std::string header_;
  uint64_t payload_left_ = 0;
  std::string control_payload_;  // A control frame may come between the fragments of a message.
  bool fragmented_ = false;
  unsigned next_opcode_ = kContinuation;
};

}  // namespace

std::unique_ptr<BodyMasker> MaskWebSocket(Masker& masker, Masker::Sink sink) {
  return std::make_unique<WebSocket>(masker, std::move(sink));
}

}  // namespace nimbus::egress
