#include "egress-proxy/relay/approvals.h"

#include <algorithm>

#include "common/base/crypto.h"
#include "common/base/text.h"
#include "egress-proxy/judge/explain.h"
#include "egress-proxy/limits.h"
#include "proto/reader/units.h"

namespace nimbus::egress {
namespace {

// These say what a request does, or how its body is to be read. Others can hold a workload's own secrets.
constexpr std::string_view kShownHeaders[] = {"content-type", "content-encoding", "destination",
                                              "soapaction",   "x-amz-acl",        "x-amz-copy-source",
                                              "x-amz-target"};

auto WhatIsAsked(const Approval& shown) {
  return std::tie(shown.method, shown.tls, shown.host, shown.port, shown.path, shown.query, shown.body_sha256,
                  shown.headers, shown.refs, shown.deleted_refs, shown.tools);
}

}  // namespace

Approval Describe(const RequestFacts& facts, Reason reason, bool tls, const http::RequestHead& head,
                  std::string_view body) {
  Approval shown{.id = EncodeHex(RandomBytes(8)),
                 .method = std::string(facts.method),
                 .tls = tls,
                 .host = facts.host.text(),
                 .port = facts.port,
                 .path = std::string(facts.path),
                 .query = std::string(head.query()),
                 .body_bytes = body.size(),
                 .body_start = std::string(body.substr(0, kShownBodyBytes)),
                 .body_sha256 = EncodeHex(Sha256(body)),
                 .since = FormatTime(WallNow()),
                 .refs = {facts.refs.begin(), facts.refs.end()},
                 .deleted_refs = {facts.deleted_refs.begin(), facts.deleted_refs.end()},
                 .tools = {facts.tools.begin(), facts.tools.end()},
                 .always = NarrowestEntry(facts, reason)};
  for (const http::Field field : head.headers) {
    const std::string name = ToLower(field.name);
    if (std::ranges::count(kShownHeaders, name) > 0)
      shown.headers.push_back(fmt::format("{}: {}", name, field.value));
  }
  return shown;
}

Approvals::Wait::Wait(Approvals& approvals, Question& question, Duration limit, Events events)
    : approvals_(approvals),
      question_(&question),
      events_(std::move(events)),
      limit_(approvals.loop_, [this, limit] {
        Settle({.text = fmt::format("Nobody approved it within {}.", FormatDuration(limit))});
      }) {
  question.waits.push_back(this);
  question.shown.waiting = question.waits.size();
  ++approvals_.waiting_;
  limit_.Start(limit);
}

void Approvals::Wait::Withdraw() {
  Question* const question = std::exchange(question_, nullptr);
  if (question == nullptr) return;
  limit_.Stop();
  --approvals_.waiting_;
  question->waits.remove(this);
  question->shown.waiting = question->waits.size();
  approvals_.questions_.remove_if([](const Question& each) { return each.waits.empty(); });
}

void Approvals::Wait::Settle(const Answer& answer) {
  Withdraw();
  events_.on_answer(answer);
}

Result<std::unique_ptr<Approvals::Wait>> Approvals::Ask(Approval shown, Duration limit, Wait::Events events) {
  if (waiting_ == kMaxWaitingRequests)
    return Fail(Error::kExhausted, "{} requests are waiting for approval already", waiting_);
  for (Question& question : questions_) {
    if (WhatIsAsked(question.shown) == WhatIsAsked(shown))
      return std::make_unique<Wait>(*this, question, limit, std::move(events));
  }
  if (questions_.size() == kMaxQuestions)
    return Fail(Error::kExhausted, "{} questions are open already", kMaxQuestions);
  Question& question = questions_.emplace_back(Question{std::move(shown)});
  auto wait = std::make_unique<Wait>(*this, question, limit, std::move(events));
  if (on_question_) on_question_();
  return wait;
}

std::vector<const Approval*> Approvals::List() const {
  std::vector<const Approval*> list;
  for (const Question& question : questions_) list.push_back(&question.shown);
  return list;
}

Result<const Approval*> Approvals::Find(std::string_view id) const {
  for (const Question& question : questions_) {
    if (question.shown.id == id) return &question.shown;
  }
  return Fail(Error::kNotFound, "no request {} is waiting; it has been decided, or has given up", Quoted(id));
}

Result<> Approvals::Decide(std::string_view id, Verdict verdict, const std::string& by) {
  TRY_ASSIGN(const Approval* const shown, Find(id));
  const auto is_it = [&](const Question& question) { return &question.shown == shown; };
  const std::list<Wait*> waits = std::ranges::find_if(questions_, is_it)->waits;
  // A client that has timed out and asked again has left its first request behind.
  const auto present =
      std::ranges::find_if(waits, [](const Wait* wait) { return !wait->events_.client_may_be_gone(); });
  const Wait* const chosen = present != waits.end() ? *present : waits.front();
  for (Wait* wait : waits) {
    if (verdict == Verdict::kDeny) {
      wait->Settle({false, by, "The sandbox's owner was asked, and denied it."});
    } else {
      wait->Settle({verdict == Verdict::kAlways || wait == chosen, by,
                    "The sandbox's owner approved the same request once, and this is a repeat."});
    }
  }
  return {};
}

}  // namespace nimbus::egress
