#include "egress-proxy/judge/learner.h"

#include <algorithm>

#include "common/base/text.h"
#include "proto/policy/url.h"

namespace nimbus::egress {
namespace {

bool MayHoldLinks(std::string_view content_type) {
  const std::string type = ToLower(Trim(Cut(content_type, ';').first));
  return type.starts_with("text/") || type.ends_with("json") || type.ends_with("xml") ||
         type.ends_with("javascript");
}

}  // namespace

void Learner::OnHead(const http::ResponseHead& head) {
  for (const auto [name, value] : head.headers) LearnField(name, value);
  if (head.status < 200 || !head.has_body || !MayHoldLinks(head.headers.Get("content-type").value_or("")))
    return;
  const std::string coding = ToLower(head.headers.Get("content-encoding").value_or("identity"));
  if (coding == "gzip" || coding == "x-gzip" || coding == "deflate") {
    inflater_.emplace(/*may_be_raw=*/coding == "deflate");
  } else if (coding != "identity") {
    return;
  }
  scanner_.emplace([this](std::string_view link, bool is_base) { LearnLink(link, is_base); });
}

void Learner::LearnField(std::string_view name, std::string_view value) {
  const auto learn = [&](FieldKind kind, std::string_view text) { known_.Add(KnownAs(host_, kind, text)); };
  if (EqualsIgnoringCase(name, "location")) {
    LearnLink(value);
  } else if (EqualsIgnoringCase(name, "link")) {
    for (const std::string_view piece : Split(Cut(value, '<').second, '<')) LearnLink(Cut(piece, '>').first);
  } else if (EqualsIgnoringCase(name, "set-cookie")) {
    learn(FieldKind::kCookie, Trim(Cut(value, ';').first));
  } else if (EqualsIgnoringCase(name, "etag")) {
    learn(FieldKind::kIfNoneMatch, value);
    learn(FieldKind::kIfRange, value);
  } else if (EqualsIgnoringCase(name, "last-modified")) {
    learn(FieldKind::kIfModifiedSince, value);
    learn(FieldKind::kIfRange, value);
  }
}

void Learner::OnBody(std::string_view data) {
  if (!scanner_) return;
  const Result<> scanned =
      inflater_ ? inflater_->Feed(data, std::bind_front(&Learner::Scan, this)) : Scan(data);
  if (scanned) return;
  scanner_.reset();
  inflater_.reset();
}

void Learner::OnEnd() {
  if (scanner_) scanner_->Finish();
}

Result<> Learner::Scan(std::string_view text) {
  text = text.substr(0, kMaxScannedBytes - scanned_bytes_);
  scanned_bytes_ += text.size();
  scanner_->Feed(text);
  const bool goes_on = scanned_bytes_ < kMaxScannedBytes && link_bytes_ < kMaxLinkBytesPerResponse &&
                       known_.size() < kMaxLearnedTexts;
  return goes_on ? Result<>() : Fail(Error::kExhausted, "it can teach no more");
}

// A short link on a page with a long URL is much work, so that has a limit of its own.
void Learner::LearnLink(std::string_view link, bool is_base) {
  if (link_bytes_ >= kMaxLinkBytesPerResponse) return;
  link_bytes_ += base_.size() + link.size();
  if (!ResolveLink(base_, link, url_)) return;
  known_.Add(url_);
  if (is_base) base_ = url_;
}

}  // namespace nimbus::egress
