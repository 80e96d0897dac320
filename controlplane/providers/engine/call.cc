#include "controlplane/providers/engine/call.h"

#include "common/base/text.h"
#include "common/io/socket.h"
#include "proto/reader/json_text.h"
#include "proto/reader/units.h"

namespace nimbus::engine {
namespace {

constexpr size_t kMaxBodyBytes = 64 << 20;
constexpr size_t kMaxReasonBytes = 2048;
constexpr Duration kTick{10};
constexpr Duration kConnectTimeout{250};

class Exchange final : http::ResponseReceiver {
 public:
  explicit Exchange(const Request& request) : request_(request) {}

  Result<http::Response> Run(const http::Endpoint& endpoint) {
    http::RequestHead head{.method = request_.method, .target = request_.target, .headers = request_.headers};
    head.has_body = !request_.json.empty() || request_.upload >= 0;
    if (request_.upload < 0 && request_.method != "GET") head.content_length = request_.json.size();
    if (!request_.json.empty()) head.headers.Set("Content-Type", "application/json");
    head.headers.Set("User-Agent", "nimbus");
    call_ = http::Open(loop_, endpoint, std::move(head), *this);
    call_->Write(request_.json);
    request_.upload < 0 ? call_->End() : Upload();
    deadline_.Start(request_.timeout);
    if (call_) loop_.Run();
    return std::move(outcome_);
  }

 private:
  void OnHead(http::ResponseHead&& head) override {
    streaming_ = request_.reader && head.status == 200;
    outcome_->head = std::move(head);
    if (streaming_) tick_.Start(kTick, kTick);
  }

  void OnBody(std::string_view data) override {
    if (!call_) return;
    if (streaming_) {
      if (request_.reader(data)) Finish();
    } else if (outcome_->body.append(data).size() > kMaxBodyBytes) {
      OnAbort({fmt::format("its answer is over the limit of {}", FormatBytes(kMaxBodyBytes))});
    }
  }

  void OnEnd(const http::Headers& /*trailers*/) override { Finish(); }
  void OnAbort(const Error& error) override { Abandon({error.message, Error::kUnavailable}); }
  void OnDrain() override {
    if (request_.upload >= 0) Upload();
  }

  void Upload() {
    char piece[65536];
    while (call_ && !uploaded_ && !call_->congested()) {
      const ssize_t size = read(request_.upload, piece, sizeof piece);
      if (size < 0) return Abandon(SystemError("cannot read the file to send", errno));
      uploaded_ = size == 0;
      uploaded_ ? call_->End() : call_->Write({piece, static_cast<size_t>(size)});
    }
  }

  void Abandon(Error error) {
    if (call_) outcome_ = Failure(std::move(error));
    Finish();
  }

  void Finish() {
    call_.reset();
    loop_.Stop();
  }

  const Request& request_;
  Loop loop_;
  Timer tick_{loop_, [this] { OnBody(""); }};
  Timer deadline_{loop_, [this] {
                    Abandon({"no answer within " + FormatDuration(request_.timeout), Error::kTimeout});
                  }};
  std::unique_ptr<http::Call> call_;
  Result<http::Response> outcome_;
  bool streaming_ = false;
  bool uploaded_ = false;
};

Error::Kind KindOf(int status) {
  switch (status) {
    case 401:
    case 403:
      return Error::kDenied;
    case 404:
    case 410:
      return Error::kNotFound;
    case 409:
      return Error::kConflict;
    case 429:
      return Error::kExhausted;
    case 504:
      return Error::kTimeout;
    default:
      return Error::kUnavailable;
  }
}

}  // namespace

Result<http::Response> Send(const http::Endpoint& endpoint, const Request& request) {
  return Exchange(request).Run(endpoint);
}

Result<std::string> BodyOf(http::Response response) {
  const int status = response.head.status;
  if (status < 300) return std::move(response.body);
  std::string reason =
      ReadJsonText(response.body, [](const Node& root) { return root["message"].String(); }).value_or("");
  if (reason.empty()) reason = fmt::format("status {}: {}", status, response.body);
  return Fail(KindOf(status), "{}", Printable(Trim(reason).substr(0, kMaxReasonBytes)));
}

std::function<bool(std::string_view)> ByLine(std::function<bool(std::string_view)> take) {
  return [take = std::move(take), pending = std::string()](std::string_view data) mutable {
    if (data.empty()) return take("");
    pending += data;
    size_t start = 0;
    for (size_t end = 0; (end = pending.find('\n', start)) != std::string::npos; start = end + 1) {
      if (take(Trim(std::string_view(pending).substr(start, end - start)))) return true;
    }
    return pending.erase(0, start).size() > kMaxBodyBytes;
  };
}

Error Blame(Error error) {
  if (error.kind != Error::kTimeout && error.kind != Error::kExhausted) error.kind = Error::kUnavailable;
  return error;
}

Duration Deadline::left() const {
  return std::max(Duration(1), std::chrono::ceil<Duration>(end_ - std::chrono::steady_clock::now()));
}

bool IsListening(const SocketAddress& address) {
  struct Attempt final : Stream::Listener {
    void OnOpen() override {
      open = true;
      loop.Stop();
    }
    void OnData(std::string_view /*data*/) override {}
    void OnEof() override {}
    void OnError(const Error& /*error*/) override { loop.Stop(); }

    Loop loop;
    bool open = false;
  } attempt;
  const std::unique_ptr<Socket> socket = Socket::Connect(attempt.loop, address);
  socket->set_listener(&attempt);
  Timer timeout(attempt.loop, [&] { attempt.loop.Stop(); });
  timeout.Start(kConnectTimeout);
  attempt.loop.Run();
  return attempt.open;
}

}  // namespace nimbus::engine
