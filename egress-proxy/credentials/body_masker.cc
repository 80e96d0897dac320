#include "egress-proxy/credentials/body_masker.h"

#include "common/base/bytes.h"
#include "common/base/inflater.h"
#include "egress-proxy/limits.h"

namespace nimbus::egress {
namespace {

class Text final : public BodyMasker {
 public:
  Text(Masker& masker, Masker::Sink sink) : masker_(masker), sink_(std::move(sink)) {}

  Result<> Step(std::string_view& data) override {
    masker_.Feed(std::exchange(data, {}), sink_);
    return {};
  }

  Result<> Finish() override {
    masker_.Flush(sink_);
    return {};
  }

 private:
  Masker& masker_;
  Masker::Sink sink_;
};

// Headers pass through the masker too, so a body that only claims to be of this type hides nothing.
class Messages final : public BodyMasker {
 public:
  enum class Format { kEnvelope, kEventStream };

  Messages(Format format, Masker& masker, Masker::Sink sink)
      : format_(format), masker_(masker), sink_(std::move(sink)) {}

  Result<> Step(std::string_view& data) override {
    if (header_.size() < HeaderSize()) {
      header_ += TakeFront(data, HeaderSize() - header_.size());
      if (header_.size() < HeaderSize()) return {};
      BeginMessage();
    }
    const std::string_view payload = TakeFront(data, payload_left_);
    payload_left_ -= payload.size();
    if (inflater_) {
      TRY(Decode(payload));
    } else {
      masker_.Feed(payload, sink_);
    }
    return payload_left_ == 0 ? EndMessage() : Result<>();
  }

  Result<> Finish() override {
    if (inflater_) return Fail(Error::kUnavailable, "a compressed message was cut short");
    if (header_.size() < HeaderSize()) masker_.Feed(header_, sink_);
    masker_.Flush(sink_);
    return {};
  }

 private:
  static constexpr unsigned char kCompressed = 0x01;
  static constexpr unsigned char kLastMessage = 0x82;  // gRPC-Web's flag, and Connect's.

  size_t HeaderSize() const { return format_ == Format::kEnvelope ? 5 : 4; }
  unsigned char Flags() const { return header_.front(); }

  void BeginMessage() {
    payload_left_ = ReadBigEndian(std::string_view(header_).substr(HeaderSize() - 4));
    if (format_ == Format::kEventStream) payload_left_ -= std::min<uint64_t>(payload_left_, HeaderSize());
    if (format_ == Format::kEnvelope && (Flags() & ~kLastMessage) == kCompressed) {
      inflater_.emplace();
    } else {
      masker_.Feed(header_, sink_);
    }
  }

  Result<> Decode(std::string_view payload) {
    return inflater_->Feed(payload, [this](std::string_view plain) -> Result<> {
      if (decoded_.size() + plain.size() > kMaxDecodedMessageBytes)
        return Fail(Error::kInvalid, "a compressed message has over {} bytes", kMaxDecodedMessageBytes);
      decoded_ += plain;
      return {};
    });
  }

  Result<> EndMessage() {
    if (inflater_) {
      if (!inflater_->at_end()) return Fail(Error::kInvalid, "a compressed message is incomplete");
      inflater_.reset();
      const std::string decoded = std::exchange(decoded_, {});
      sink_(BigEndian(Flags() & ~kCompressed, 1) + BigEndian(decoded.size(), 4));
      sink_(masker_.Masked(decoded));
    }
    masker_.Flush(sink_);
    header_.clear();
    return {};
  }

  Format format_;
  Masker& masker_;
  Masker::Sink sink_;
  std::string header_;
  uint64_t payload_left_ = 0;
  std::optional<Inflater> inflater_;  // During a compressed message.
  std::string decoded_;
};

}  // namespace

std::unique_ptr<BodyMasker> MaskText(Masker& masker, Masker::Sink sink) {
  return std::make_unique<Text>(masker, std::move(sink));
}

std::unique_ptr<BodyMasker> MaskEnvelopes(Masker& masker, Masker::Sink sink) {
  return std::make_unique<Messages>(Messages::Format::kEnvelope, masker, std::move(sink));
}

std::unique_ptr<BodyMasker> MaskEventStream(Masker& masker, Masker::Sink sink) {
  return std::make_unique<Messages>(Messages::Format::kEventStream, masker, std::move(sink));
}

}  // namespace nimbus::egress
