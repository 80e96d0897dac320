#include "common/http/server.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/http/http1.h"

namespace nimbus::http {
namespace {

Failure TooLarge(size_t limit) {
  return Fail(Error::kExhausted, "the request's body is over the limit of {} bytes", limit);
}

class BodyReader final : public Receiver {
 public:
  BodyReader(size_t limit, std::function<void(Result<std::string>)> on_body)
      : limit_(limit), on_body_(std::move(on_body)) {}

  void OnBody(std::string_view data) override {
    if (done_) return;
    if (data.size() > limit_ - body_.size()) return Deliver(TooLarge(limit_));
    body_.append(data);
  }

  void OnEnd(const Headers& /*trailers*/) override { Deliver(std::move(body_)); }

  void Deliver(Result<std::string> body) {
    if (!std::exchange(done_, true)) on_body_(std::move(body));
  }

 private:
  size_t limit_;
  std::function<void(Result<std::string>)> on_body_;
  std::string body_;
  bool done_ = false;
};

}  // namespace

void Service::OnMalformed(int status, const Error& error, Responder& responder) {
  Reply(responder, status, "text/plain", fmt::format("cannot read the request: {}\n", error.message));
}

Server::Server(Loop& loop, Fd listening, Service& service, Options options)
    : loop_(loop),
      service_(service),
      options_(std::move(options)),
      acceptor_(loop, std::move(listening), [this](Fd fd) { OnConnection(std::move(fd)); }) {}

Server::~Server() {
  connections_.clear();
  loop_.DestroyRetired();
}

size_t Server::busy_connections() const {
  return std::ranges::count_if(connections_, [](const auto& entry) { return !entry.second->idle(); });
}

void Server::OnConnection(Fd fd) {
  if (connections_.size() >= options_.max_connections) {
    // The oldest, so that a newcomer has time to send its request.
    auto oldest = connections_.end();
    for (auto each = connections_.begin(); each != connections_.end(); ++each) {
      if (each->second->idle() && (oldest == connections_.end() || each->first < oldest->first))
        oldest = each;
    }
    if (oldest == connections_.end()) return;
    connections_.erase(oldest);
  }
  auto socket = std::make_unique<Socket>(loop_, std::move(fd));
  std::unique_ptr<Stream> stream = options_.wrap ? options_.wrap(std::move(socket)) : std::move(socket);
  const uint64_t id = next_id_++;
  connections_[id] = ServeHttp1(loop_, std::move(stream), service_,
                                [this, id] { loop_.Retire(std::move(connections_.extract(id).mapped())); });
}

std::unique_ptr<Receiver> Reply(Responder& responder, int status, std::string_view content_type,
                                std::string_view body, Headers headers) {
  if (!content_type.empty()) headers.Add("Content-Type", content_type);
  responder.SendHead({status, std::move(headers), body.size(), !body.empty()});
  responder.Write(body);
  responder.End();
  return nullptr;
}

std::unique_ptr<Receiver> ReadBody(const RequestHead& head, Responder& responder, size_t limit,
                                   std::function<void(Result<std::string>)> on_body) {
  auto reader = std::make_unique<BodyReader>(limit, std::move(on_body));
  if (head.content_length.value_or(0) > limit) {
    reader->Deliver(TooLarge(limit));
  } else {
    Continue(head, responder);
  }
  return reader;
}

void Continue(const RequestHead& head, Responder& responder) {
  if (head.has_body && EqualsIgnoringCase(head.headers.Get("expect").value_or(""), "100-continue")) {
    responder.SendHead({.status = 100});
  }
}

std::string_view BearerToken(const Headers& headers) {
  const auto [scheme, token] = Cut(headers.Get("authorization").value_or(""), ' ');
  return EqualsIgnoringCase(scheme, "bearer") ? Trim(token) : "";
}

int StatusFor(Error::Kind kind) {
  switch (kind) {
    case Error::kInvalid:
      return 400;
    case Error::kDenied:
      return 403;
    case Error::kNotFound:
      return 404;
    case Error::kConflict:
      return 409;
    case Error::kExhausted:
      return 413;
    case Error::kUnavailable:
      return 503;
    case Error::kTimeout:
      return 504;
    case Error::kInternal:
      break;
  }
  return 500;
}

}  // namespace nimbus::http
