#include "egress-proxy/credentials/response_filter.h"

#include <algorithm>
#include <map>

#include "common/base/text.h"
#include "egress-proxy/limits.h"

namespace nimbus::egress {
namespace {

bool HoldsLinks(std::string_view field) {
  return http::ListsToken("location,content-location,link,refresh", field);
}

std::unique_ptr<BodyMasker> BodyMaskerFor(BodyPlan::Framing framing, Masker& masker, Masker::Sink sink) {
  switch (framing) {
    case BodyPlan::Framing::kWebSocket:
      return MaskWebSocket(masker, std::move(sink));
    case BodyPlan::Framing::kEnvelopes:
      return MaskEnvelopes(masker, std::move(sink));
    case BodyPlan::Framing::kEventStream:
      return MaskEventStream(masker, std::move(sink));
    case BodyPlan::Framing::kText:
      break;
  }
  return MaskText(masker, std::move(sink));
}

bool OverlapsAnother(const Span& span, const std::vector<Span>& all) {
  return std::ranges::any_of(all, [&](const Span& other) {
    return other != span && other.begin < span.end && span.begin < other.end;
  });
}

}  // namespace

ResponseFilter::ResponseFilter(SentSecrets secrets, std::string_view path, http::Responder& client)
    : in_query_(std::move(secrets.in_query)), masker_(secrets.all), path_(path), client_(client) {}

// So that a client can follow a redirect or a next page that keeps the query. A seal only ever takes the
// place of what would be masked, and never of a part of it.
std::string ResponseFilter::MaskedWithSeals(std::string_view link) const {
  constexpr size_t kMostSeals = 64;
  std::string masked = masker_.Masked(link);
  const std::vector<Span> all = masker_.Find(link, link.size());
  if (all.size() > kMostSeals) return masked;
  std::map<Span, std::string_view, std::greater<>> seals;
  for (const auto& [secret, seal] : in_query_) {
    std::vector<Span> spans;
    SecretFinder(secret).Find(link, link.size(), spans);
    for (const Span& span : spans) {
      if (!OverlapsAnother(span, all)) seals.emplace(span, seal);
    }
  }
  for (const auto& [span, seal] : seals) {
    if (masked.size() + seal.size() <= http::kMaxHeadBytes)
      masked.replace(span.begin, span.end - span.begin, seal);
  }
  return masked;
}

void ResponseFilter::FilterFields(http::Headers& fields) const {
  bool found = false;
  for (const auto [name, value] : fields) found |= masker_.Finds(name) || masker_.Finds(value);
  if (!found) return;
  http::Headers masked;
  for (const auto [name, value] : fields) {
    const bool link = HoldsLinks(name) && masked.bytes() < http::kMaxHeadBytes;
    masked.AddChecked(masker_.Masked(name), link ? MaskedWithSeals(value) : masker_.Masked(value));
  }
  fields = std::move(masked);
}

Result<> ResponseFilter::OnHead(http::ResponseHead head) {
  FilterFields(head.headers);  // First, since an error may quote one.
  TRY_ASSIGN(plan_, PlanFor(head, path_));
  if (masker_.Finds(head.reason)) head.reason.clear();
  if (head.status < 200 && head.status != 101) {
    client_.SendHead(head);
    return {};
  }
  if (head.status == 101) head.upgrade = "websocket";
  head_ = std::move(head);
  body_ = BodyMaskerFor(plan_.framing, masker_, [this](std::string_view masked) { client_.Write(masked); });
  // Messages that are passed on decoded change the body's length.
  if (plan_.framing == BodyPlan::Framing::kEnvelopes && head_->has_body) head_->content_length.reset();
  if (plan_.compression == BodyPlan::Compression::kKeep) {
    check_ = std::make_unique<CompressedCheck>(masker_, plan_.may_be_raw_deflate);
    return {};
  }
  if (plan_.compression == BodyPlan::Compression::kDecode) StartDecoding();
  if (!inflater_ || plan_.live) SendHead();
  return {};
}

void ResponseFilter::SendHead() {
  if (head_) client_.SendHead(*head_);
  head_.reset();
}

void ResponseFilter::StartDecoding() {
  inflater_.emplace(plan_.may_be_raw_deflate);
  head_->headers.Remove("content-encoding");
  head_->content_length.reset();
}

Result<> ResponseFilter::OnBody(std::string_view data) {
  has_input_ |= !data.empty();
  if (check_) TRY(check_->Feed(data));
  if (!check_ && !inflater_ && waiting_.empty()) {
    while (!data.empty() && !client_.congested()) TRY(body_->Step(data));
  }
  waiting_.Append(data);
  return OnDrain();
}

Result<> ResponseFilter::OnEnd(const http::Headers& trailers) {
  trailers_ = trailers;
  if (check_) check_->Finish();
  return OnDrain();
}

Result<> ResponseFilter::OnDrain() {
  if (!body_ || ended_) return {};
  if (check_ && check_->found()) {
    if (!head_ || head_->status == 206) return Fail(Error::kInvalid, "the compressed object holds it");
    check_.reset();
    StartDecoding();
  }
  return check_ ? PassChecked() : PassMasked();
}

// The last bytes stay behind, since they may spell the beginning of a secret.
Result<> ResponseFilter::PassChecked() {
  const size_t kept = trailers_ ? 0 : kCompressedHoldBytes;
  if (trailers_ || waiting_.size() > kept) SendHead();
  while (waiting_.size() > kept) {
    const std::string_view checked = waiting_.Front().substr(0, waiting_.size() - kept);
    client_.Write(checked);
    waiting_.Consume(checked.size());
  }
  if (trailers_) End();
  return {};
}

Result<> ResponseFilter::PassMasked() {
  char space[Buffer::kBlockSize];
  while (!waiting_.empty() || output_waits_) {
    if (client_.congested()) return {};
    std::string_view input = waiting_.Front();
    if (inflater_) {
      TRY_ASSIGN(const std::string_view plain, inflater_->Step(input, space));
      output_waits_ = plain.size() == sizeof space;
      TRY(Mask(plain));
    } else {
      TRY(body_->Step(input));
    }
    waiting_.Consume(waiting_.Front().size() - input.size());
  }
  if (!trailers_) return {};
  if (inflater_ && has_input_ && !inflater_->at_end())
    return Fail(Error::kUnavailable, "the compressed body was cut short");
  SendHead();
  TRY(body_->Finish());
  End();
  return {};
}

Result<> ResponseFilter::Mask(std::string_view plain) {
  SendHead();
  while (!plain.empty()) TRY(body_->Step(plain));
  return {};
}

void ResponseFilter::End() {
  FilterFields(*trailers_);
  client_.End(*trailers_);
  ended_ = true;
}

}  // namespace nimbus::egress
