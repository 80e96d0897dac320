#include "egress-proxy/credentials/response_filter.h"

#include "common/base/text.h"

namespace nimbus::egress {
namespace {

bool IsDecodable(std::string_view coding) {
  return EqualsIgnoringCase(coding, "gzip") || EqualsIgnoringCase(coding, "x-gzip") ||
         EqualsIgnoringCase(coding, "deflate");
}

// The payload's length, once `header` is the whole header of a WebSocket frame (RFC 6455, section 5.2).
std::optional<uint64_t> PayloadLength(std::string_view header) {
  if (header.size() < 2) return std::nullopt;
  const unsigned code = header[1] & 0x7f;
  const size_t extended = code == 126 ? 2 : code == 127 ? 8 : 0;
  if (header.size() < 2 + extended + ((header[1] & 0x80) != 0 ? 4 : 0)) return std::nullopt;
  uint64_t length = extended == 0 ? code : 0;
  for (const unsigned char byte : header.substr(2, extended)) length = length << 8 | byte;
  return length;
}

}  // namespace

void LimitEncodings(http::Headers& request_headers) {
  for (size_t i = 0; i < request_headers.size(); ++i) {
    const http::Field field = request_headers[i];
    const bool grpc = EqualsIgnoringCase(field.name, "grpc-accept-encoding");
    if (!grpc && !EqualsIgnoringCase(field.name, "accept-encoding")) continue;
    std::vector<std::string> kept;
    for (const std::string_view choice : Split(grpc ? "" : field.value, ',')) {
      const std::string_view coding = Trim(Cut(choice, ';').first);
      if (IsDecodable(coding) || EqualsIgnoringCase(coding, "identity")) kept.emplace_back(Trim(choice));
    }
    request_headers.SetValue(i, kept.empty() ? "identity" : Join(kept, ", "));
  }
  request_headers.Remove("sec-websocket-extensions");
}

ResponseFilter::ResponseFilter(std::vector<std::string_view> forms, http::Sender& client)
    : masker_(std::move(forms)),
      client_(client),
      sink_([this](std::string_view data) { client_.Write(data); }) {}

void ResponseFilter::FilterFields(http::Headers& fields) const {
  bool found = false;
  for (const http::Field field : fields) found |= masker_.Finds(field.name) || masker_.Finds(field.value);
  if (!found) return;
  http::Headers masked;
  for (const http::Field field : fields)
    masked.AddChecked(masker_.Masked(field.name), masker_.Masked(field.value));
  fields = std::move(masked);
}

Result<> ResponseFilter::FilterHead(http::ResponseHead& head) {
  FilterFields(head.headers);
  if (masker_.Finds(head.reason)) head.reason.clear();
  websocket_ = head.status == 101;
  if (websocket_) head.upgrade = "websocket";
  for (const http::Field field : head.headers) {
    const bool http_coding = EqualsIgnoringCase(field.name, "content-encoding") && head.has_body;
    const bool other_coding = EqualsIgnoringCase(field.name, "sec-websocket-extensions") ||
                              EqualsIgnoringCase(field.name, "grpc-encoding");
    if ((!http_coding && !other_coding) || field.value.empty() || EqualsIgnoringCase(field.value, "identity"))
      continue;
    if (other_coding || inflater_ || !IsDecodable(field.value)) {
      return Fail(Error::kInvalid, "it has {}: {}", field.name, Quoted(field.value));
    }
    inflater_.emplace();
  }
  if (inflater_) {
    head.headers.Remove("content-encoding");
    head.content_length.reset();
  }
  return {};
}

Result<> ResponseFilter::Feed(std::string_view data) {
  if (!inflater_) {
    websocket_ ? FeedFrames(data) : masker_.Feed(data, sink_);
    return {};
  }
  has_input_ |= !data.empty();
  encoded_.Append(data);
  char space[Buffer::kBlockSize];
  while (backlogged() && !client_.congested()) {
    std::string_view input = encoded_.Front();
    TRY_ASSIGN(const std::string_view plain, inflater_->Step(input, space));
    encoded_.Consume(encoded_.Front().size() - input.size());
    output_waits_ = plain.size() == sizeof space;
    masker_.Feed(plain, sink_);
  }
  return {};
}

// Nothing may be held past the end of a frame: the origin may be waiting for the answer to it.
void ResponseFilter::FeedFrames(std::string_view data) {
  while (!data.empty()) {
    if (payload_left_ == 0) {
      frame_header_ += data.front();
      data.remove_prefix(1);
      if (const auto length = PayloadLength(frame_header_)) {
        payload_left_ = *length;
        client_.Write(std::exchange(frame_header_, {}));
      }
      continue;
    }
    const std::string_view payload = data.substr(0, payload_left_);
    data.remove_prefix(payload.size());
    masker_.Feed(payload, sink_);
    if ((payload_left_ -= payload.size()) == 0) masker_.Flush(sink_);
  }
}

Result<> ResponseFilter::Finish() {
  if (has_input_ && !inflater_->at_end()) return Fail(Error::kInvalid, "the compressed body was cut short");
  masker_.Flush(sink_);
  return {};
}

}  // namespace nimbus::egress
