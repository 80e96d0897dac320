#include "common/http/client.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <thread>

#include "common/io/files.h"
#include "common/io/socket.h"

namespace nimbus::http {
namespace {

constexpr char kFine[] = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nfine";
constexpr char kHangUp[] = "";

// Gives each request the next of its answers, on one connection after another.
class ScriptedServer {
 public:
  explicit ScriptedServer(std::vector<std::string> answers)
      : thread_([this, answers = std::move(answers)] { Serve(answers); }) {}
  ~ScriptedServer() { shutdown(listener_.get(), SHUT_RDWR); }

  Client NewClient() const { return Client({*LocalAddress(listener_.get())}); }
  int connections() const { return connections_; }

 private:
  void Serve(const std::vector<std::string>& answers) {
    for (size_t next = 0; const Fd connection{accept(listener_.get(), nullptr, nullptr)};) {
      ++connections_;
      char request[4096];
      while (next < answers.size() && read(connection.get(), request, sizeof request) > 0) {
        const std::string& answer = answers[next++];
        if (answer == kHangUp || !WriteAll(connection.get(), answer)) break;
      }
    }
  }

  const Fd listener_ = Listen(IpPort{*IpAddress::Parse("127.0.0.1"), 0}).value();
  std::atomic<int> connections_ = 0;
  std::jthread thread_;
};

TEST(Client, UsesOneConnectionForManyRequestsAndItsCopiesDoToo) {
  const ScriptedServer server({kFine, "HTTP/1.1 100 Continue\r\n\r\n" + std::string(kFine), kFine});
  const Client client = server.NewClient();
  EXPECT_EQ(client.Send({})->body, "fine");
  EXPECT_EQ(client.Send({.head = {.method = "POST"}, .body = "x"})->body, "fine");
  EXPECT_EQ(Client(client).Send({})->body, "fine");
  EXPECT_EQ(server.connections(), 1);
}

TEST(Client, RepeatsAGetThatAKeptConnectionLostButNeverAPost) {
  const ScriptedServer server({kFine, kHangUp, kFine, kHangUp, kFine});
  const Client client = server.NewClient();
  ASSERT_TRUE(client.Send({}));
  EXPECT_EQ(client.Send({})->body, "fine");
  EXPECT_EQ(client.Send({.head = {.method = "POST"}}).error().kind, Error::kUnavailable);
  EXPECT_EQ(server.connections(), 2);
}

TEST(Client, NeverTakesWhatIsLeftOfOneResponseForTheNext) {
  const std::string unasked = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nwrong";
  const ScriptedServer server({kFine + unasked, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart", kFine});
  const Client client = server.NewClient();
  EXPECT_EQ(client.Send({})->body, "fine");
  const auto ignore = [](std::string_view) { return Result<>(); };
  EXPECT_TRUE(client.Send({.sink = ignore, .enough = [] { return true; }}));
  EXPECT_EQ(client.Send({})->body, "fine");
  EXPECT_EQ(server.connections(), 3);
}

TEST(Client, KeepsToItsLimitsOfSizeAndTime) {
  const ScriptedServer server({kFine, kFine, "HTTP/1.1 2", kFine});
  const Client client = server.NewClient();
  EXPECT_TRUE(client.Send({.max_kept_bytes = 4}));
  EXPECT_EQ(client.Send({.max_kept_bytes = 3}).error().kind, Error::kExhausted);
  EXPECT_EQ(client.Send({.timeout = Duration(50)}).error().kind, Error::kTimeout);
}

}  // namespace
}  // namespace nimbus::http
