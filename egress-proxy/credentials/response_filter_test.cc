#include "egress-proxy/credentials/response_filter.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "common/base/bytes.h"
#include "common/testing/random_inputs.h"

namespace nimbus::egress {
namespace {

constexpr std::string_view kSecret = "sk-live/0123456789+abcdef=";

struct Client final : http::Responder {
  void SendHead(const http::ResponseHead& /*head*/) override { events += "head "; }
  void Write(std::string_view data) override {
    events += fmt::format("{} ", data.size());
    body += data;
  }
  void End(const http::Headers& /*trailers*/) override { events += "end"; }
  bool congested() const override { return false; }
  void Pause(bool /*paused*/) override {}
  void Abort() override {}

  std::string events;  // All that a client can tell, apart from the bytes.
  std::string body;
};

Client Filtered(const http::ResponseHead& head, const std::vector<std::string_view>& pieces) {
  Client client;
  ResponseFilter filter({{kSecret}}, "/", client);
  EXPECT_TRUE(filter.OnHead(head));
  for (const std::string_view piece : pieces) {
    EXPECT_TRUE(filter.OnBody(piece));
    client.events += "| ";
  }
  EXPECT_TRUE(filter.OnEnd({}));
  return client;
}

// Raw deflate that stores `text`, so that its size does not depend on what it says.
std::string Stored(std::string_view text) {
  const auto little_endian = [](size_t number) { return BigEndian(number, 1) + BigEndian(number >> 8, 1); };
  return "\x01" + little_endian(text.size()) + little_endian(~text.size()) + std::string(text);
}

std::string Frame(unsigned first_byte, std::string_view payload) {
  const std::string length =
      payload.size() < 126 ? BigEndian(payload.size(), 1) : "\x7e" + BigEndian(payload.size(), 2);
  return BigEndian(first_byte, 1) + length + std::string(payload);
}

// With a ping between the fragments.
std::string Fragments(std::string_view text) {
  const size_t half = text.size() / 2;
  return Frame(0x01, text.substr(0, half)) + Frame(0x89, "ping") + Frame(0x80, text.substr(half));
}

struct Form {
  http::ResponseHead head;
  std::string (*wrap)(std::string_view text);
};

std::vector<Form> Forms() {
  return {
      {{}, [](std::string_view text) { return std::string(text); }},
      {{.headers = {{"content-encoding", "deflate"}}}, Stored},
      {{.headers = {{"content-encoding", "deflate"}, {"content-type", "application/gzip"}}}, Stored},
      {{.status = 101}, [](std::string_view text) { return Frame(0x81, text); }},
      {{.status = 101}, Fragments},
      {{.headers = {{"content-type", "application/grpc"}}},
       [](std::string_view text) { return BigEndian(text.size(), 5) + std::string(text); }},
      {{.headers = {{"content-type", "application/vnd.amazon.eventstream"}}},
       [](std::string_view text) { return BigEndian(text.size() + 4, 4) + std::string(text); }},
  };
}

TEST(ResponseFilter, S1_ARightGuessAndAWrongOneArriveInTheSamePieces) {
  RandomInputs random(11);
  for (unsigned i = 0; i < 1000; ++i) {
    const std::string before = random.Text({"no such item: ", "\n", "{\"error\":\"", "................"}, 30);
    const std::string after = random.Text({"\"}", "\n", " ", "................"}, i % 2 == 0 ? 0 : 20);
    const std::string right(kSecret.substr(0, 1 + random.Below(kSecret.size() - 1)));
    std::string wrong = right;
    wrong[random.Below(wrong.size())] = 'X';
    for (const Form& form : Forms()) {
      const std::string right_body = form.wrap(fmt::format("{}{}{}", before, right, after));
      const std::string wrong_body = form.wrap(fmt::format("{}{}{}", before, wrong, after));
      ASSERT_EQ(Filtered(form.head, RandomInputs(i).Pieces(right_body)).events,
                Filtered(form.head, RandomInputs(i).Pieces(wrong_body)).events)
          << right_body;
    }
  }
}

TEST(ResponseFilter, AWholeSecretIsMaskedInEveryFormHoweverItIsSplit) {
  RandomInputs random(12);
  for (int i = 0; i < 300; ++i) {
    const std::string before = random.Text({"key: ", "\n", "................"}, 30);
    const std::string text = before + std::string(kSecret) + random.Text({"\n", "................"}, 30);
    for (const Form& form : Forms()) {
      const std::string body = form.wrap(text);
      const std::string received = Filtered(form.head, random.Pieces(body)).body;
      ASSERT_GE(std::ranges::count(received, '*'), kSecret.size()) << received;
      ASSERT_EQ(received.find("0123"), std::string::npos) << received;
    }
  }
}

TEST(ResponseFilter, NothingIsHeldPastTheEndOfAMessage) {
  for (const Form& form : Forms()) {
    if (PlanFor(form.head, "/").value().framing == BodyPlan::Framing::kText) continue;
    Client client;
    ResponseFilter filter({{kSecret}}, "/", client);
    ASSERT_TRUE(filter.OnHead(form.head));
    ASSERT_TRUE(filter.OnBody(form.wrap("then sk-live")));
    EXPECT_TRUE(client.body.ends_with("then sk-live")) << client.body;
  }
}

TEST(ResponseFilter, RefusesFramesThatCouldHideASecret) {
  const std::string scrambled("\x81\x81\x01\x02\x03\x04x");
  for (const std::string& frames :
       {Frame(0xc1, "deflated"), scrambled, Frame(0x80, "continues nothing"),
        Frame(0x01, "a") + Frame(0x81, "b"), Frame(0x89, std::string(126, 'p'))}) {
    Client client;
    ResponseFilter filter({{kSecret}}, "/", client);
    ASSERT_TRUE(filter.OnHead({.status = 101}));
    EXPECT_FALSE(filter.OnBody(frames)) << frames;
  }
}

}  // namespace
}  // namespace nimbus::egress
