#include "egress-proxy/approval_routes.h"

#include "common/base/json.h"
#include "common/http/server.h"
#include "egress-proxy/limits.h"
#include "proto/api/api.h"
#include "proto/reader/json_text.h"
#include "proto/reader/units.h"

namespace nimbus::egress {
namespace {

constexpr size_t kMaxDecisionBytes = 4096;

std::unique_ptr<http::Receiver> SendJson(http::Responder& responder, const Json& json) {
  return http::Reply(responder, 200, "application/json", DumpJson(json) + "\n");
}

std::unique_ptr<http::Receiver> SendError(http::Responder& responder, const Error& error) {
  const int status = http::StatusFor(error.kind);
  return http::Reply(responder, status, "application/json", api::EncodeError(status, error.message) + "\n");
}

}  // namespace

class ApprovalRoutes::Watcher final : public http::Receiver {
 public:
  Watcher(ApprovalRoutes& routes, http::Responder& responder, Duration wait)
      : routes_(routes), timer_(routes.loop_, [&routes, &responder] { routes.SendList(responder); }) {
    routes_.watchers_.push_back(this);
    timer_.Start(wait);
  }
  ~Watcher() override { routes_.watchers_.remove(this); }

  void Wake() { timer_.Start({}); }

 private:
  ApprovalRoutes& routes_;
  Timer timer_;
};

ApprovalRoutes::ApprovalRoutes(Loop& loop, Approvals& approvals, bool managed)
    : loop_(loop), approvals_(approvals), managed_(managed) {
  approvals_.set_on_question([this] {
    for (Watcher* watcher : watchers_) watcher->Wake();
  });
}

std::unique_ptr<http::Receiver> ApprovalRoutes::OnRequest(const http::RequestHead& head,
                                                          http::Responder& responder) {
  if (head.path() == kApprovalsPath && head.method == "GET") return List(head, responder);
  const std::string id(head.path().substr(head.path().rfind('/') + 1));
  if (head.method != "POST") {
    const Result<const Approval*> found = approvals_.Find(id);
    return found ? SendJson(responder, ToJson(**found)) : SendError(responder, found.error());
  }
  return http::ReadBody(head, responder, kMaxDecisionBytes,
                        [this, id, &responder](const Result<std::string>& body) {
                          if (const Result<> decided = Decide(id, body); !decided) {
                            SendError(responder, decided.error());
                          } else {
                            http::Reply(responder, 204, "", "");
                          }
                        });
}

std::unique_ptr<http::Receiver> ApprovalRoutes::List(const http::RequestHead& head,
                                                     http::Responder& responder) {
  const Result<Duration> wait = ParseDuration(http::QueryParameter(head.query(), "wait").value_or("0"));
  if (!wait) return SendError(responder, wait.error().Within("wait"));
  if (*wait == Duration() || !approvals_.List().empty()) return SendList(responder);
  if (watchers_.size() == kMaxQuestionWatchers)
    return SendError(responder,
                     {"too many callers are waiting for this sandbox's approvals", Error::kExhausted});
  return std::make_unique<Watcher>(*this, responder, std::min(*wait, kLongestApprovalsWait));
}

std::unique_ptr<http::Receiver> ApprovalRoutes::SendList(http::Responder& responder) const {
  Json list = Json::array();
  for (const Approval* approval : approvals_.List()) list.push_back(ToJson(*approval));
  return SendJson(responder, {{"approvals", std::move(list)}});
}

Result<> ApprovalRoutes::Decide(const std::string& id, const Result<std::string>& body) {
  if (!body) return Failure(body.error());
  std::string by;
  TRY_ASSIGN(const Verdict verdict, ReadJsonText(*body, [&](const Node& root) {
               by = root.Keys({"decision", "by"})["by"].String("the operator");
               return ReadVerdict(root);
             }));
  if (verdict == Verdict::kAlways && !managed_)
    return Fail(Error::kInvalid, "add the request's `always` entry to the policy file, and send SIGHUP");
  return approvals_.Decide(id, verdict, by);
}

}  // namespace nimbus::egress
