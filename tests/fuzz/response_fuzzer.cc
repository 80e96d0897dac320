// The input is what an origin sends. It goes the way of a response to a request with a credential: through
// the parser and the filter, to a client that now and then stalls.
#include "common/http/http1_response_parser.h"
#include "egress-proxy/credentials/response_filter.h"
#include "tests/fuzz/fuzz.h"

namespace nimbus {
namespace {

constexpr std::string_view kSecret = "se/cret=";
constexpr size_t kMostBodyBytes = 1 << 20;

bool IsClean(std::string_view text) {
  return text.find(kSecret) == text.npos && text.find_first_of(std::string_view("\r\n\0", 3)) == text.npos;
}

void RequireClean(const http::Headers& fields) {
  for (const auto [name, value] : fields)
    Require(IsClean(name) && IsClean(value), "no field holds the secret or a line end");
}

struct Client final : http::Responder {
  void SendHead(const http::ResponseHead& sent) override {
    Require(!head, "nothing follows the final head but its body");
    RequireClean(sent.headers);
    Require(IsClean(sent.reason), "the reason phrase is clean");
    if (sent.status >= 200 || sent.status == 101) head = sent;
  }
  void Write(std::string_view data) override {
    Require(head && !ended, "a body lies between its head and its end");
    body += data;
    stalled = true;
  }
  void End(const http::Headers& trailers) override {
    Require(head && !std::exchange(ended, true), "a response ends once, after its head");
    RequireClean(trailers);
    const bool counted = head->content_length && head->has_body;
    Require(!counted || body.size() == head->content_length, "a body is as long as announced");
  }
  bool congested() const override { return stalled; }
  void Pause(bool /*paused*/) override {}
  void Abort() override {}

  std::optional<http::ResponseHead> head;
  std::string body;
  bool stalled = false;
  bool ended = false;
};

class Path final : http::Http1ResponseParser::Delegate {
 public:
  explicit Path(const std::vector<std::string_view>& pieces) {
    for (std::string_view piece : pieces) {
      while (!piece.empty() && going()) {
        if (upgraded_) {
          OnBody(std::exchange(piece, {}));
        } else if (!parser_.Feed(piece)) {
          failed_ = true;
        }
      }
      if (piece_count_++ % 2 == 0) Drain();
    }
    if (going()) parser_.FinishAtEof();
    Drain();
  }

  Client client;

 private:
  bool going() const { return !failed_ && !origin_ended_; }

  void Check(const Result<>& result) {
    failed_ = !result;
    Require(result || IsClean(result.error().message), "no error holds the secret");
  }

  void Drain() {
    while (!failed_ && client.stalled && client.body.size() < kMostBodyBytes) {
      client.stalled = false;
      Check(filter_.OnDrain());
    }
  }

  void OnResponseHead(http::ResponseHead&& head) override {
    final_ = head.status >= 200;
    upgraded_ = head.status == 101;
    Check(filter_.OnHead(std::move(head)));
  }
  void OnBody(std::string_view data) override {
    if (!failed_) Check(filter_.OnBody(data));
  }
  void OnEnd(const http::Headers& trailers) override {
    origin_ended_ = final_;
    if (final_ && !failed_) Check(filter_.OnEnd(trailers));
  }

  http::Http1ResponseParser parser_{*this};
  egress::ResponseFilter filter_{{{kSecret}, {{kSecret, "nbs1_seal"}}}, "/", client};
  size_t piece_count_ = 0;
  bool final_ = false;
  bool upgraded_ = false;
  bool origin_ended_ = false;
  bool failed_ = false;
};

}  // namespace

void Fuzz(std::string_view input) {
  const Path whole({input});
  const Path split(Pieces(input));
  Require(!whole.client.ended || !split.client.ended || whole.client.body == split.client.body,
          "how the input is split changes nothing");
  for (const Client* client : {&whole.client, &split.client}) {
    // The headers of frames are not masked, so one could spell a part of a secret with the text beside it.
    const bool framed = client->head && egress::PlanFor(*client->head, "/").value_or(egress::BodyPlan()).live;
    Require(framed || client->body.find(kSecret) == std::string::npos, "no body holds the secret");
  }
}

}  // namespace nimbus
