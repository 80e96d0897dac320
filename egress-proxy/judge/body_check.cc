#include "egress-proxy/judge/body_check.h"

#include <algorithm>

#include "common/base/text.h"
#include "egress-proxy/judge/git_fetch.h"
#include "egress-proxy/judge/json_calls.h"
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
  if (labelled_form_ || !labelled) {
    form_.emplace();
  } else {
    git_step_ = GitStepOf(head);
  }
}

void BodyCheck::Amend(RequestFacts& facts) const {
  facts.method_override |= form_ && form_->found();
  // An unread fetch is recorded as the fetch that it seems to be.
  if (concluded() || form_) facts.git_fetch = proved_ == Proved::kFetch;
  facts.git_push |= proved_ == Proved::kPush;
  facts.mcp = proved_ == Proved::kMcp;
  facts.tools = tools_;
  if (const Push* read = push()) {
    facts.refs = read->refs;
    facts.deleted_refs = read->deleted_refs;
  }
}

void BodyCheck::Hope(RequestFacts& facts) const {
  if (concluded() || form_ || head_.method != "POST") return;
  facts.git_fetch |= git_step_ == GitStep::kLfsBatch;
  facts.git_push = git_step_ != GitStep::kNone && git_step_ != GitStep::kUploadPack;
  facts.mcp = git_step_ == GitStep::kNone;
}

void BodyCheck::Doubt(RequestFacts& facts) const {
  facts.git_fetch &= !head_.has_body || proved_ == Proved::kFetch;
}

bool BodyCheck::Matters(const Policy& policy, const RequestFacts& hoped, const Decision& decision) const {
  if (concluded() || head_.method != "POST") return false;
  if (decision.reason == Reason::kGrant) return true;
  if (decision.reason == Reason::kRule) return labelled_form_ || policy.rules[decision.index].mcp_tools;
  if (decision.permitted()) return false;
  // Whoever is asked is told what it would do, and so is git if it is refused.
  const bool grants_pushes = std::ranges::count(policy.grants, Grant::Type::kGitPush, &Grant::type) > 0;
  return MayAsk(policy, hoped, decision.reason) || (git_step_ == GitStep::kReceivePack && grants_pushes);
}

void BodyCheck::Read(std::string_view held, const http::Headers* trailers) {
  const bool ended = trailers != nullptr;
  Result<> read;
  if (form_) {
    progress_ = ended || held.size() > kMaxHeldFormBytes ? Progress::kConcluded : Progress::kReading;
    return;
  }
  if (git_step_ == GitStep::kReceivePack) {
    read = ReadPush(held, ended);
  } else if (ended) {
    read = trailers->empty() ? ReadWhole(held) : Fail(Error::kInvalid, "it has trailers");
  }
  if (read && proved_ == Proved::kNothing && held.size() > kMaxHeldBodyBytes)
    read = Fail(Error::kInvalid, "it is over {} MiB", kMaxHeldBodyBytes >> 20);
  if (!read) flaw_ = read.error().message;
  progress_ = !read || proved_ != Proved::kNothing ? Progress::kConcluded : Progress::kReading;
}

Result<> BodyCheck::ReadWhole(std::string_view body) {
  if (git_step_ == GitStep::kNone) {
    TRY_ASSIGN(tools_, ReadMcpCall(head_.headers, body));
    proved_ = Proved::kMcp;
  } else if (git_step_ == GitStep::kUploadPack) {
    if (!IsGitFetchBody(body, head_.headers.Get("content-encoding").value_or("")))
      return Fail(Error::kInvalid, "it is not a fetch request");
    proved_ = Proved::kFetch;
  } else {
    TRY_ASSIGN(const LfsCall call, ReadLfsCall(head_.headers, body));
    const bool fetch = call == LfsCall::kDownload && git_step_ == GitStep::kLfsBatch;
    proved_ = fetch ? Proved::kFetch : Proved::kPush;
  }
  return {};
}

Result<> BodyCheck::ReadPush(std::string_view held, bool ended) {
  if (!push_reader_) {
    // Several are one list, which the reader does not know.
    std::vector<std::string> encodings;
    for (const auto [name, value] : head_.headers) {
      if (EqualsIgnoringCase(name, "content-encoding")) encodings.emplace_back(value);
    }
    push_reader_ = std::make_unique<PushReader>(Join(encodings, ","));
  }
  TRY(push_reader_->Feed(held.substr(std::exchange(read_bytes_, held.size()))));
  if (ended) TRY(push_reader_->End());
  if (push_reader_->complete()) proved_ = Proved::kPush;
  return {};
}

bool BodyCheck::FindsOverride(std::string_view data) {
  if (!form_ || form_->found()) return false;
  form_->Feed(data);
  return form_->found();
}

const Push* BodyCheck::push() const {
  if (!push_reader_ || !concluded()) return nullptr;
  const Push& read = push_reader_->push();
  return proved_ == Proved::kPush || read.wants_report ? &read : nullptr;
}

}  // namespace nimbus::egress
