#include "controlplane/api/front.h"

#include "common/base/text.h"
#include "common/http/server.h"
#include "controlplane/api/relay.h"
#include "proto/api/api.h"

namespace nimbus {
namespace {

constexpr std::chrono::seconds kBodyTime{30};
constexpr std::chrono::seconds kSweepInterval{1};

Reply Revoked() { return Unauthorized("the key or token was revoked while the request was under way"); }

// A client can put any time between its head, which showed the pass, and the end of its body.
Reply RunIfStillPermitted(const Front::Recheck& recheck, const Pass& pass,
                          const std::function<Reply()>& run) {
  const Result<std::set<Pass>> revoked = recheck({pass});
  if (!revoked) return ErrorReply(revoked.error());
  return revoked->empty() ? run() : Revoked();
}

}  // namespace

class Front::Exchange final : public http::Receiver {
 public:
  Exchange(Front& front, http::RequestHead head, http::Responder& responder)
      : front_(front),
        head_(std::move(head)),
        responder_(responder),
        began_(front.loop_.now()),
        place_(front.exchanges_.insert(front.exchanges_.end(), this)) {
    // No body is read for a client that has yet to show its key.
    responder_.Pause(true);
    if (front_.refusing_) {
      Send(ErrorReply(503, "the server is shutting down"));
      return;
    }
    Offload<Admission>(
        front_.admitting_, [&admit = front_.admit_, head = head_] { return admit(head); }, &Exchange::Begin);
  }

  ~Exchange() override { front_.exchanges_.erase(place_); }

  // Nothing while it is young, so that a call which deletes its own key gets its answer.
  const Pass* lasting_pass() const {
    return pass_ && front_.loop_.now() - began_ >= kSweepInterval ? &*pass_ : nullptr;
  }

  void Revoke() {
    pass_.reset();
    if (!relaying_ && !replying_) return Interrupt(Revoked());
    self_.reset();
    if (relaying_) next_->OnAbort({"the key or token was revoked", Error::kDenied});
    responder_.Abort();
  }

  void OnBody(std::string_view data) override {
    if (next_) return next_->OnBody(data);
    if (!replying_) early_body_ += data;
  }

  void OnEnd(const http::Headers& trailers) override {
    if (next_) return next_->OnEnd(trailers);
    ended_early_ = true;
  }

  void OnDrain() override {
    if (next_) next_->OnDrain();
    Pull();
  }

  void OnAbort(const Error& error) override {
    body_deadline_.Stop();
    if (next_) next_->OnAbort(error);
    if (error.kind == Error::kInvalid && !replying_ && !relaying_) Send(ErrorReply(400, error.message));
    self_.reset();
  }

 private:
  // Runs `work` on a worker, and then `then` on the loop if this exchange is still there.
  template <typename T>
  void Offload(Workers& workers, std::function<T()> work, void (Exchange::*then)(T)) {
    const bool submitted = workers.Submit([&loop = front_.loop_, self = std::weak_ptr(self_), work, then] {
      loop.Post([self, then, result = work()]() mutable {
        if (const auto exchange = self.lock()) ((*exchange)->*then)(std::move(result));
      });
    });
    if (submitted) return;
    if (replying_) return responder_.Abort();
    Reply busy = ErrorReply(503, "too many requests are waiting; try again");
    busy.headers.Add("Retry-After", "1");
    Send(std::move(busy));
  }

  void Begin(Admission admission) {
    route_ = std::move(admission.route);
    pass_ = std::move(admission.pass);
    if (auto* reply = std::get_if<Reply>(&admission.step)) return Send(std::move(*reply));
    responder_.Pause(false);
    if (const auto* forward = std::get_if<Forward>(&admission.step)) {
      relaying_ = true;
      use_ = forward->use;
      next_ = std::make_unique<Relay>(front_.loop_, *forward, responder_,
                                      [this](int status) { Observe(status); });
    } else {
      const Handler& handler = std::get<Handler>(admission.step);
      body_deadline_.Start(kBodyTime);
      next_ = http::ReadBody(head_, responder_, handler.max_body_bytes,
                             [this, handler](Result<std::string> body) { Handle(handler, std::move(body)); });
    }
    if (!early_body_.empty()) next_->OnBody(std::exchange(early_body_, {}));
    if (ended_early_) next_->OnEnd({});
  }

  void Handle(const Handler& handler, Result<std::string> body) {
    body_deadline_.Stop();
    if (!body) return Send(ErrorReply(body.error()));
    Progress progress;
    // Only on request, since some clients take any 1xx but 100 for the final answer.
    if (head_.headers.Get(api::kProgressHeader)) {
      progress = [&loop = front_.loop_, self = std::weak_ptr(self_)](const std::string& text) {
        loop.Post([self, text] {
          const auto exchange = self.lock();
          if (exchange) (*exchange)->responder_.SendHead({102, {{api::kProgressHeader, Printable(text)}}});
        });
      };
    }
    const std::function<Reply()> run = [handler, text = std::move(*body), progress] {
      return handler.run(text, progress);
    };
    Offload<Reply>(front_.handling_,
                   std::bind_front(RunIfStillPermitted, front_.recheck_, pass_.value_or(Pass()), run),
                   &Exchange::Send);
  }

  // Answers in place of a handler, whether that has yet to get its body or is at work.
  void Interrupt(Reply reply) {
    self_.reset();
    next_.reset();
    Send(std::move(reply));
  }

  void Send(Reply reply) {
    body_deadline_.Stop();
    replying_ = true;
    Observe(reply.status);
    reply.headers.Add("Cache-Control", "no-store");
    reply.headers.Add("X-Content-Type-Options", "nosniff");
    if (!reply.more) {
      http::Reply(responder_, reply.status, reply.content_type, reply.body, std::move(reply.headers));
      return;
    }
    reply.headers.Add("Content-Type", reply.content_type);
    responder_.SendHead({reply.status, std::move(reply.headers)});
    more_ = std::move(reply.more);
    Pull();
  }

  void Pull() {
    if (!more_ || responder_.congested() || std::exchange(pulling_, true)) return;
    Offload(front_.handling_, more_, &Exchange::SendPiece);
  }

  void SendPiece(Result<std::string> piece) {
    if (!piece) return responder_.Abort();
    if (piece->empty()) return responder_.End();
    responder_.Write(*piece);
    pulling_ = false;
    Pull();
  }

  void Observe(int status) { front_.observe_(route_, status, front_.loop_.now() - began_); }

  Front& front_;
  http::RequestHead head_;
  http::Responder& responder_;
  Duration began_;
  std::list<Exchange*>::iterator place_;
  std::optional<Pass> pass_;
  Timer body_deadline_{
      front_.loop_, [this] {
        Interrupt(ErrorReply(408, fmt::format("the body did not arrive within {} s", kBodyTime.count())));
      }};
  std::string route_ = "none";
  std::shared_ptr<Exchange*> self_ = std::make_shared<Exchange*>(this);
  std::unique_ptr<http::Receiver> next_;  // Takes the body, once the request is admitted.
  std::shared_ptr<void> use_;
  std::string early_body_;
  std::function<Result<std::string>()> more_;
  bool ended_early_ = false;
  bool replying_ = false;
  bool relaying_ = false;
  bool pulling_ = false;
};

Front::Front(Loop& loop, Admit admit, Recheck recheck, Observe observe)
    : loop_(loop), admit_(std::move(admit)), recheck_(std::move(recheck)), observe_(std::move(observe)) {
  sweep_.Start(kSweepInterval);
}

// While the store is out of reach nothing can be revoked, so streams go on.
void Front::Sweep() {
  std::set<Pass> passes;
  for (const Exchange* exchange : exchanges_) {
    if (const Pass* pass = exchange->lasting_pass()) passes.insert(*pass);
  }
  const auto check = [this, passes] {
    loop_.Post([this, revoked = recheck_(passes).value_or(std::set<Pass>())] { EndRevoked(revoked); });
  };
  if (passes.empty() || !admitting_.Submit(check)) sweep_.Start(kSweepInterval);
}

void Front::EndRevoked(const std::set<Pass>& revoked) {
  for (Exchange* exchange : exchanges_) {
    const Pass* pass = exchange->lasting_pass();
    if (pass != nullptr && revoked.contains(*pass)) exchange->Revoke();
  }
  sweep_.Start(kSweepInterval);
}

std::unique_ptr<http::Receiver> Front::OnRequest(http::RequestHead&& head, http::Responder& responder) {
  return std::make_unique<Exchange>(*this, std::move(head), responder);
}

void Front::OnMalformed(int status, const Error& error, http::Responder& responder) {
  const Reply reply = ErrorReply(status, "cannot read the request: " + error.message);
  http::Reply(responder, status, reply.content_type, reply.body);
}

}  // namespace nimbus
