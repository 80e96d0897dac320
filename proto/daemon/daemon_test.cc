#include <gtest/gtest.h>

#include <random>

#include "common/base/crypto.h"
#include "common/base/json.h"
#include "proto/daemon/connect.h"
#include "proto/daemon/daemon_process.h"

namespace nimbus::daemon {
namespace {

std::string RandomText(std::mt19937& random) {
  std::string bytes(random() % 100, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

TEST(FrameReader, GivesBackWhatWasPutInHoweverItIsCut) {
  std::mt19937 random(3);
  std::vector<std::string> sent;
  std::string wire;
  for (int i = 0; i < 500; ++i) wire += connect_rpc::EncodeFrame(sent.emplace_back(RandomText(random)));
  connect_rpc::FrameReader reader;
  std::vector<std::string> received;
  for (size_t at = 0, step = 0; at < wire.size(); at += step) {
    reader.Append(wire.substr(at, step = random() % 200));
    while (const auto frame = reader.Next().value()) received.emplace_back(frame->message);
  }
  EXPECT_EQ(received, sent);
  EXPECT_FALSE(reader.incomplete());
}

TEST(FrameReader, RefusesAnOversizedFrameByItsHeader) {
  for (const size_t extra : {0, 1}) {
    connect_rpc::FrameReader reader;
    reader.Append(
        connect_rpc::EncodeFrame(std::string(connect_rpc::kMaxMessageBytes + extra, 'x')).substr(0, 5));
    EXPECT_EQ(reader.Next().has_value(), extra == 0);
  }
}

TEST(EndOfStream, CarriesAnErrorAndItsKind) {
  EXPECT_TRUE(connect_rpc::ReadEndOfStream(connect_rpc::EncodeEndOfStream({}).substr(5)));
  const Result<> end =
      connect_rpc::ReadEndOfStream(connect_rpc::EncodeEndOfStream(Fail(Error::kTimeout, "late")).substr(5));
  EXPECT_EQ(end.error().kind, Error::kTimeout);
  EXPECT_EQ(end.error().message, "late");
}

TEST(Bytes, AgreeWithLibsodiumInBothAlphabets) {
  std::mt19937 random(5);
  for (int i = 0; i < 1000; ++i) {
    const std::string bytes = RandomText(random);
    std::string text;
    connect_rpc::AppendBytes(text, bytes);
    ASSERT_EQ(text, EncodeBase64(bytes));
    ASSERT_EQ(connect_rpc::DecodeBytes(EncodeBase64(bytes, Base64::kUrl)), bytes);
    ASSERT_EQ(std::get<Output>(*ParseProcessEvent(EncodeOutput(Channel::kStderr, bytes, i))).bytes, bytes);
  }
  for (const char* bad : {"A", "AA=A", "====", "AA A", "AAAA\xff\xff\xff\xff"})
    EXPECT_FALSE(connect_rpc::DecodeBytes(bad)) << bad;
}

template <typename T>
void ExpectRoundTrip(const T& value, T (*read)(const Node&)) {
  const Result<T> again = ReadJson(ToJson(value), read);
  ASSERT_TRUE(again) << again.error().message;
  EXPECT_EQ(DumpJson(ToJson(*again)), DumpJson(ToJson(value)));
}

TEST(Messages, SurviveTheWire) {
  const ProcessUsage process{9, "node", "service web", 5};
  const Exit exit{Exit::Reason::kOom, 137, 9, "why",
                  OomReport{process, "service web", true, 6, 7, {process}}};
  ExpectRoundTrip(Event{3, "now", "service", "text", "web", "backoff", exit, exit.oom}, ReadEvent);
  ExpectRoundTrip(
      Status{
          Status::State::kFailed, "why", true, {{"web", ServiceStatus::State::kCrashLoop, 80, 9, 5, exit}}},
      ReadStatus);
  ExpectRoundTrip(
      Stats{.cpu_micros = 1, .network_sent_bytes = 2, .trees = {{"service web", "web", 9, 1, 2, 3}}},
      ReadStats);
  ExpectRoundTrip(InitRequest{.image = {{{"odd.name", "1"}}, "app", "/app"}, .ca_certificate = "pem"},
                  ReadInitRequest);
  EXPECT_EQ(std::get<Exit>(*ParseProcessEvent(EncodeEnd(exit))).oom->victim->name, "node");
}

}  // namespace
}  // namespace nimbus::daemon
