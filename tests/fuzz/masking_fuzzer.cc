// The input is a secret, a space, and a response that is tried as it is, as gzip and as WebSocket frames.
#include "common/base/text.h"
#include "egress-proxy/credentials/response_filter.h"
#include "tests/fuzz/fuzz.h"

namespace nimbus {
namespace {

struct Client final : http::Sender {
  void Write(std::string_view data) override { received += data; }
  void End(const http::Headers& /*trailers*/) override {}
  bool congested() const override { return received.size() > (1 << 20); }
  void Pause(bool /*paused*/) override {}
  void Abort() override {}

  std::string received;
};

std::string Filter(std::string_view secret, http::ResponseHead head, std::string_view body) {
  Client client;
  egress::ResponseFilter filter({secret}, client);
  bool good = filter.FilterHead(head).has_value();
  for (const std::string_view piece : Pieces(body)) good = good && filter.Feed(piece);
  if (good && !filter.backlogged()) std::ignore = filter.Finish();
  return client.received;
}

}  // namespace

void Fuzz(std::string_view input) {
  const auto [secret, body] = Cut(input, ' ');
  if (secret.empty() || secret.find('*') != secret.npos) return;
  std::string expected(body);
  for (size_t at = body.find(secret); at != body.npos; at = body.find(secret, at + 1)) {
    expected.replace(at, secret.size(), secret.size(), '*');
  }
  Require(Filter(secret, {}, body) == expected, "each occurrence is masked, and nothing else");
  Require(Filter(secret, {.headers = {{"Content-Encoding", "gzip"}}}, body).find(secret) == secret.npos,
          "compression hides no secret");
  Require(Filter(secret, {.status = 101}, body).size() <= body.size(), "frames keep their size");
}

}  // namespace nimbus
