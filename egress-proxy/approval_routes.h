// /v1/approvals on the admin listener. The control plane relays its answers, so they are in the API's JSON.
#pragma once

#include <list>

#include "common/http/exchange.h"
#include "egress-proxy/relay/approvals.h"

namespace nimbus::egress {

inline constexpr std::string_view kApprovalsPath = "/v1/approvals";

class ApprovalRoutes {
 public:
  // Without a control plane nobody would add a rule, so there is no `always`.
  ApprovalRoutes(Loop& loop, Approvals& approvals, bool managed);
  ~ApprovalRoutes() { approvals_.set_on_question({}); }

  // For a request at or below kApprovalsPath that has shown its token.
  std::unique_ptr<http::Receiver> OnRequest(const http::RequestHead& head, http::Responder& responder);

  // The requests that only wait for a question.
  size_t watchers() const { return watchers_.size(); }

 private:
  class Watcher;

  std::unique_ptr<http::Receiver> List(const http::RequestHead& head, http::Responder& responder);
  std::unique_ptr<http::Receiver> SendList(http::Responder& responder) const;
  Result<> Decide(const std::string& id, const Result<std::string>& body);

  Loop& loop_;
  Approvals& approvals_;
  bool managed_;
  std::list<Watcher*> watchers_;
};

}  // namespace nimbus::egress
