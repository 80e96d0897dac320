// The writes that wait for someone's decision, under egress.ask.
#pragma once

#include <functional>
#include <list>
#include <memory>

#include "common/io/loop.h"
#include "egress-proxy/judge/judge.h"
#include "proto/proxy/approval.h"

namespace nimbus::egress {

// What is shown of a request that the policy refuses for `reason`.
Approval Describe(const RequestFacts& facts, Reason reason, bool tls, const http::RequestHead& head,
                  std::string_view body);

class Approvals {
  struct Question;

 public:
  struct Answer {
    bool approved = false;
    std::string by;    // Empty if nobody decided.
    std::string text;  // For the workload, if it is not approved.
  };

  // One request's place. Destroying it withdraws the request.
  class Wait {
   public:
    struct Events {
      std::function<void(const Answer&)> on_answer;  // At most once, and never inside Ask.
      std::function<bool()> client_may_be_gone;
    };

    Wait(Approvals& approvals, Question& question, Duration limit, Events events);
    ~Wait() { Withdraw(); }

    void Withdraw();

   private:
    friend class Approvals;

    void Settle(const Answer& answer);

    Approvals& approvals_;
    Question* question_;
    Events events_;
    Timer limit_;
  };

  explicit Approvals(Loop& loop) : loop_(loop) {}

  // It joins the question of a request that is shown the same. Fails if too many wait.
  Result<std::unique_ptr<Wait>> Ask(Approval shown, Duration limit, Wait::Events events);

  // Oldest first.
  std::vector<const Approval*> List() const;
  Result<const Approval*> Find(std::string_view id) const;

  // kOnce approves one of the question's requests, and refuses its repeats.
  Result<> Decide(std::string_view id, Verdict verdict, const std::string& by);

  // Called whenever there is a new question.
  void set_on_question(std::function<void()> on_question) { on_question_ = std::move(on_question); }

 private:
  struct Question {
    Approval shown;
    std::list<Wait*> waits;
  };

  Loop& loop_;
  std::list<Question> questions_;
  size_t waiting_ = 0;
  std::function<void()> on_question_;
};

}  // namespace nimbus::egress
