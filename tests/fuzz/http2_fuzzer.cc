// The input is what an HTTP/2 peer sends after its preface. It is tried on a server and on a client.
#include "common/http/http2.h"
#include "tests/fuzz/fuzz.h"

namespace nimbus {
namespace {

constexpr std::string_view kPreface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
constexpr std::string_view kEmptySettings{"\0\0\0\4\0\0\0\0\0", 9};

// Takes what is written slowly, so that backpressure comes into play.
class Peer final : public Stream {
 public:
  void Send(std::string_view data) {
    if (!closed_) listener_->OnData(data);
  }
  void Drain() {
    if (!closed_ && std::exchange(queued_, 0) > 0) listener_->OnDrain();
  }
  void Leave() {
    if (!closed_) listener_->OnEof();
  }

  void Write(std::string_view data) override { queued_ += data.size(); }
  size_t queued() const override { return queued_; }
  void Pause(bool /*paused*/) override {}
  void Unread(std::string_view /*data*/) override {}
  void Shutdown() override {}
  void Close() override { closed_ = true; }
  void Reset() override { closed_ = true; }

 private:
  size_t queued_ = 0;
  bool closed_ = false;
};

bool FitsInALine(std::string_view text) {
  return text.find_first_of(std::string_view("\r\n\0", 3)) == text.npos;
}

// What is accepted here may be written out as HTTP/1.
void RequireFit(const http::Headers& fields) {
  for (const auto [name, value] : fields) {
    Require(http::IsToken(name) && FitsInALine(value), "a field can be written as one line");
    Require(!http::IsConnectionField(name), "no field is about framing");
  }
}

// The order of events, which is the same on both sides.
template <typename Base>
struct Message : Base {
  void Begin(bool with_body, std::optional<uint64_t> length) {
    Require(!std::exchange(begun, true) && !over, "a message has one head");
    has_body = with_body;
    if (with_body) left = length;
  }
  void OnBody(std::string_view data) override {
    Require(begun && has_body && !ended && !over, "a body comes only where one was announced");
    Require(!left || data.size() <= *left, "a body is no longer than announced");
    if (left) *left -= data.size();
  }
  void OnEnd(const http::Headers& trailers) override {
    Require(begun && !std::exchange(ended, true) && !over, "a message ends once");
    Require(left.value_or(0) == 0, "a body is no shorter than announced");
    RequireFit(trailers);
  }
  void OnAbort(const Error& /*error*/) override {
    Require(!std::exchange(over, true), "an exchange breaks off once");
  }

  std::optional<uint64_t> left;
  bool begun = false;
  bool has_body = false;
  bool ended = false;
  bool over = false;
};

struct Echo final : Message<http::Receiver> {
  explicit Echo(http::Responder& client) : responder(client) {}
  void OnBody(std::string_view data) override {
    Message::OnBody(data);
    responder.Write(data);
    responder.Pause(responder.congested());
  }
  void OnEnd(const http::Headers& trailers) override {
    Message::OnEnd(trailers);
    responder.End(trailers);
  }
  void OnDrain() override { responder.Pause(false); }

  http::Responder& responder;
};

struct EchoService final : http::Service {
  std::unique_ptr<http::Receiver> OnRequest(http::RequestHead&& head, http::Responder& responder) override {
    const std::string words = head.target + head.authority;
    Require(http::IsToken(head.method) && FitsInALine(words) && words.find(' ') == std::string::npos,
            "a request line can be written");
    RequireFit(head.headers);
    auto echo = std::make_unique<Echo>(responder);
    echo->Begin(head.has_body, head.content_length);
    responder.SendHead({103, head.headers});
    responder.SendHead({200});
    if (head.target == "/large") responder.Write(std::string(Stream::kHighWater, 'x'));
    if (head.target == "/abort") responder.Abort();
    return echo;
  }
};

struct Response final : Message<http::ResponseReceiver> {
  void OnHead(http::ResponseHead&& head) override {
    Require(head.status >= 100 && head.status <= 999 && head.status != 101, "a status can be written");
    RequireFit(head.headers);
    if (head.status >= 200) Begin(head.has_body, head.content_length);
  }
};

void Turn(Loop& loop) {
  loop.Post([&] { loop.Stop(); });
  loop.Run();
}

void Play(Loop& loop, Peer& peer, std::string_view input) {
  constexpr size_t kPiecesInATurn = 8;
  Turn(loop);
  peer.Send(kEmptySettings);
  size_t count = 0;
  for (const std::string_view piece : Pieces(input)) {
    peer.Send(piece);
    if (++count % kPiecesInATurn != 0) continue;
    peer.Drain();
    Turn(loop);
  }
  Turn(loop);
  peer.Leave();
  Turn(loop);
}

void TryServer(Loop& loop, std::string_view input) {
  auto stream = std::make_unique<Peer>();
  Peer& peer = *stream;
  EchoService service;
  int closings = 0;
  const auto connection = http::ServeHttp2(loop, std::move(stream), service, [&] { ++closings; });
  peer.Send(kPreface);
  Play(loop, peer, input);
  Require(closings == 1, "a connection reports its end once");
}

void TryClient(Loop& loop, std::string_view input) {
  auto stream = std::make_unique<Peer>();
  Peer& peer = *stream;
  const auto connection = http::ConnectHttp2(loop, std::move(stream), "https", {[] {}, [] {}});
  Response responses[3];
  const auto get = connection->Start({.authority = "a"}, responses[0]);
  const auto head = connection->Start({.method = "HEAD", .authority = "a"}, responses[1]);
  const auto post = connection->Start({.method = "POST", .authority = "a", .has_body = true}, responses[2]);
  post->Write(std::string(Stream::kHighWater, 'x'));
  post->End({{"x-trailer", "1"}});
  Play(loop, peer, input);
  for (const Response& response : responses)
    Require(response.ended != response.over, "each request ends in exactly one way");
}

}  // namespace

void Fuzz(std::string_view input) {
  static Loop loop;
  TryServer(loop, input);
  TryClient(loop, input);
  loop.DestroyRetired();
}

}  // namespace nimbus
