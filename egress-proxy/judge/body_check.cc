#include "egress-proxy/judge/body_check.h"

#include "common/base/text.h"
#include "egress-proxy/judge/git_fetch.h"
#include "egress-proxy/limits.h"

namespace nimbus::egress {

BodyCheck::BodyCheck(const http::RequestHead& head) : head_(head) {
  if (head.method != "POST" || !head.has_body) return;
  bool labelled = false;
  for (const auto [name, value] : head.headers) {
    if (!EqualsIgnoringCase(name, "content-type") || value.empty()) continue;
    labelled = true;
    labelled_form_ |= ToLower(value).find("application/x-www-form-urlencoded") != std::string::npos;
  }
  // Rack takes a body with no type for a form. It may as well be a stream, so it is not held.
  if (labelled_form_ || !labelled) form_.emplace();
}

bool BodyCheck::MustHold(Reason reason) {
  if (reason == Reason::kGrant && head_.method == "POST") git_ = Git::kHeld;
  return git_ == Git::kHeld || (reason == Reason::kRule && labelled_form_);
}

bool BodyCheck::MayHold(size_t body_size) {
  if (git_ != Git::kHeld) return body_size <= kMaxHeldFormBytes;
  if (body_size > kMaxGitRequestBytes) git_ = Git::kOther;
  return git_ == Git::kHeld;
}

void BodyCheck::OnWhole(std::string_view body, const http::Headers& trailers) {
  if (git_ != Git::kHeld) return;
  const bool fetch =
      trailers.empty() && IsGitFetchBody(body, head_.headers.Get("content-encoding").value_or(""));
  git_ = fetch ? Git::kFetch : Git::kOther;
}

bool BodyCheck::FindsOverride(std::string_view data) {
  if (!form_ || form_->found()) return false;
  form_->Feed(data);
  return form_->found();
}

// A form may be held under a rule and decided under a new policy, so it must never pass for a fetch.
void BodyCheck::Amend(RequestFacts& facts) const {
  facts.git_fetch &= git_ != Git::kOther && !labelled_form_;
  facts.method_override |= form_ && form_->found();
}

}  // namespace nimbus::egress
