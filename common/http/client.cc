#include "common/http/client.h"

#include <mutex>
#include <vector>

#include "common/http/http1_response_parser.h"
#include "common/http/http1_writer.h"
#include "common/io/files.h"
#include "common/io/wire.h"

namespace nimbus::http {
namespace {

// Below the time after which servers and load balancers close one.
constexpr Duration kLongestIdle = std::chrono::seconds(30);
constexpr Duration kEnoughInterval{10};
constexpr size_t kReadBytes = 64 << 10;

// One request and its response. It reads while it writes, so that an early refusal is heard.
class RoundTrip final : ByteSink, Http1ResponseParser::Delegate {
 public:
  RoundTrip(const Request& request, const std::string& host, Wire& wire) : request_(request), wire_(wire) {
    RequestHead head = request.head;
    if (head.authority.empty()) head.authority = host;
    const bool states_length = !request.body.empty() || head.method == "PUT" || head.method == "POST";
    if (!request.source && states_length) head.content_length = request.body.size();
    head.has_body = request.source ? head.content_length != 0 : !request.body.empty();
    parser_.set_head_request(head.method == "HEAD");
    writer_.WriteHead(*this, head);
    if (request.source) return;
    writer_.WriteBody(*this, request.body);
    EndBody();
  }

  Result<Response> Run(const Deadline& deadline) {
    while (!over_) {
      if (deadline.passed()) return Fail(Error::kTimeout, "no answer within {} ms", request_.timeout.count());
      TRY(SendSome());
      const bool may_be_enough = streaming_ && request_.enough;
      const Duration limit = may_be_enough ? std::min(kEnoughInterval, deadline.left()) : deadline.left();
      TRY(wire_.Await(sending(), limit, request_.cancel_fd));
      TRY(ReceiveSome());
      if (!over_ && streaming_ && request_.enough && request_.enough()) break;
    }
    return std::move(response_);
  }

  bool heard() const { return heard_; }
  bool reusable() const { return over_ && clean_ && !sending() && parser_.keep_alive(); }

 private:
  bool sending() const { return !body_ended_ || sent_ < output_.size(); }

  void Write(std::string_view data) override { output_ += data; }

  void EndBody() {
    body_ended_ = true;
    whole_body_ = writer_.End(*this, {});
  }

  // The response may still come, and says more than a failed write does.
  void StopSending() {
    if (sending()) clean_ = false;
    body_ended_ = true;
    sent_ = output_.size();
  }

  Result<> SendSome() {
    if (sent_ == output_.size() && !body_ended_) {
      output_.clear();
      sent_ = 0;
      TRY_ASSIGN(const std::string piece, request_.source());
      writer_.WriteBody(*this, piece);
      if (piece.empty()) EndBody();
      if (!whole_body_) return Fail(Error::kInvalid, "what is being sent has changed its size");
    }
    if (sent_ == output_.size()) return {};
    const Result<size_t> taken = wire_.Send(std::string_view(output_).substr(sent_));
    sent_ += taken.value_or(0);
    if (!taken) StopSending();
    return {};
  }

  Result<> ReceiveSome() {
    char space[kReadBytes];
    TRY_ASSIGN(std::optional<std::string_view> input, wire_.Receive(space));
    if (!input) return {};
    if (input->empty()) {
      clean_ = false;
      if (parser_.FinishAtEof()) return outcome_;
      return Fail(Error::kUnavailable, "the connection closed before the end of the response");
    }
    heard_ = true;
    while (!input->empty() && !over_ && outcome_)
      TRY(Within("cannot read the response", parser_.Feed(*input)));
    if (!input->empty()) clean_ = false;
    return outcome_;
  }

  void OnResponseHead(ResponseHead&& head) override {
    const bool refusal = head.status >= 300;
    streaming_ = request_.sink && head.status >= 200 && !refusal;
    if (refusal) StopSending();
    if (!refusal && request_.on_head) request_.on_head(head);
    response_.head = std::move(head);
  }

  void OnBody(std::string_view data) override {
    if (!outcome_) return;
    if (streaming_) {
      outcome_ = request_.sink(data);
    } else if (response_.body.size() + data.size() > request_.max_kept_bytes) {
      outcome_ =
          Fail(Error::kExhausted, "the response is over the limit of {} bytes", request_.max_kept_bytes);
    } else {
      response_.body += data;
    }
  }

  void OnEnd(const Headers& /*trailers*/) override { over_ = response_.head.status >= 200; }

  const Request& request_;
  Wire& wire_;
  Http1Writer writer_;
  Http1ResponseParser parser_{*this};
  std::string output_;
  size_t sent_ = 0;  // Of the output.
  Response response_;
  Result<> outcome_;
  bool body_ended_ = false;
  bool whole_body_ = true;
  bool heard_ = false;
  bool streaming_ = false;
  bool over_ = false;
  bool clean_ = true;  // Nothing was cut short, and nothing is left over.
};

// A server may close an idle connection just as a request goes out.
bool MayRepeat(const Request& request, const RoundTrip& trip, const Error& error) {
  return error.kind == Error::kUnavailable && !trip.heard() && !request.source &&
         request.head.method != "POST";
}

}  // namespace

class Client::IdleConnections {
 public:
  explicit IdleConnections(size_t limit) : limit_(limit) {}

  std::optional<Wire> Take() {
    const std::lock_guard lock(mutex_);
    while (!entries_.empty()) {
      Entry entry = std::move(entries_.back());
      entries_.pop_back();
      if (!entry.expiry.passed() && entry.wire.quiet()) return std::move(entry.wire);
    }
    return std::nullopt;
  }

  void Put(Wire wire) {
    const std::lock_guard lock(mutex_);
    if (entries_.size() < limit_) entries_.push_back({std::move(wire), Deadline(kLongestIdle)});
  }

 private:
  struct Entry {
    Wire wire;
    Deadline expiry;
  };

  const size_t limit_;
  std::mutex mutex_;
  std::vector<Entry> entries_;
};

Client::Client(Endpoint endpoint, size_t max_idle_connections)
    : endpoint_(std::move(endpoint)), idle_(std::make_shared<IdleConnections>(max_idle_connections)) {}

Result<Response> Client::Send(const Request& request) const {
  const Deadline deadline(request.timeout);
  for (std::optional<Wire> wire = idle_->Take();; wire.reset()) {
    const bool reused = wire.has_value();
    if (!reused) {
      TRY_ASSIGN(wire, Wire::Connect(endpoint_.address, endpoint_.tls.get(), endpoint_.host, deadline,
                                     request.cancel_fd));
    }
    RoundTrip trip(request, endpoint_.host, *wire);
    Result<Response> response = trip.Run(deadline);
    if (response && trip.reusable()) idle_->Put(std::move(*wire));
    if (response || !reused || !MayRepeat(request, trip, response.error())) return response;
  }
}

std::function<Result<std::string>()> ReadFrom(int fd) {
  return [fd]() -> Result<std::string> {
    std::string piece(Stream::kHighWater, '\0');
    TRY_ASSIGN(const size_t count, Within("cannot read the input", ReadSome(fd, piece)));
    piece.resize(count);
    return piece;
  };
}

}  // namespace nimbus::http
