#include "controlplane/sandbox/daemon_client.h"

#include <deque>

#include "common/base/json.h"
#include "common/base/text.h"
#include "proto/daemon/connect.h"
#include "proto/reader/json_text.h"
#include "proto/reader/units.h"

namespace nimbus {
namespace {

// A sandbox at its CPU limit can take seconds to answer.
constexpr Duration kTimeout = std::chrono::seconds(10);
constexpr Duration kPingTimeout = std::chrono::seconds(2);
constexpr Duration kAttachTimeout = std::chrono::seconds(2);
constexpr size_t kMaxResponseBytes = 8 << 20;
constexpr size_t kMaxEventLines = 4096;

std::string EventsTarget(uint64_t after) { return fmt::format("/events?after={}", after); }

std::string LogsTarget(const std::string& service, uint64_t offset) {
  return fmt::format("/logs?service={}&offset={}", PercentEncode(service), offset);
}

// Skips what is not an event, such as a last line that was cut off.
std::vector<daemon::Event> ParseEvents(const http::Response& response) {
  std::vector<daemon::Event> events;
  std::string_view rest = response.body;
  for (size_t count = 0; !rest.empty() && count < kMaxEventLines; ++count) {
    const auto [line, next] = Cut(rest, '\n');
    rest = next;
    if (Result<daemon::Event> event = ReadJsonText(line, daemon::ReadEvent))
      events.push_back(std::move(*event));
  }
  return events;
}

Result<DaemonClient::LogPiece> ParseLog(const http::Response& response) {
  const auto first = ParseInteger<int64_t>(response.head.headers.Get(daemon::kLogOffsetHeader).value_or(""));
  if (!first || *first < 0) return Fail(Error::kInternal, "sandboxd sent a log without its offset");
  return DaemonClient::LogPiece{static_cast<uint64_t>(*first), response.body};
}

// Gathers one followed stream, and stops the loop at each new stage.
struct Follower final : http::ResponseReceiver {
  enum Stage { kAsking, kAttached, kEnded };

  Follower(Loop& loop, const http::Endpoint& endpoint, http::RequestHead head)
      : loop(loop), call(http::Open(loop, endpoint, std::move(head), *this)) {
    call->End();
  }

  void OnHead(http::ResponseHead&& head) override {
    response.head = std::move(head);
    Reach(kAttached);
  }
  void OnBody(std::string_view data) override {
    response.body += data;
    if (response.body.size() > kMaxResponseBytes) Reach(kEnded);
  }
  void OnEnd(const http::Headers&) override { Reach(kEnded); }
  void OnAbort(const Error&) override { Reach(kEnded); }

  void Reach(Stage next) {
    stage = next;
    if (stage == kEnded) call.reset();
    loop.Stop();
  }

  Loop& loop;
  std::unique_ptr<http::Call> call;
  http::Response response;
  Stage stage = kAsking;
};

}  // namespace

http::RequestHead DaemonClient::Head(std::string method, std::string target) const {
  return {.method = std::move(method), .target = std::move(target), .headers = headers_};
}

Result<http::Response> DaemonClient::Send(http::RequestHead head, std::string_view json,
                                          Duration timeout) const {
  if (!json.empty()) head.headers.Set("Content-Type", "application/json");
  Result<http::Response> response = http::Fetch(endpoint_, std::move(head), json, timeout, kMaxResponseBytes);
  if (!response) {
    return Fail(response.error().kind == Error::kTimeout ? Error::kTimeout : Error::kUnavailable,
                "cannot reach sandboxd: {}", response.error().message);
  }
  if (response->head.status >= 300) return Failure(connect_rpc::ReadError(response->body));
  return response;
}

Result<std::string> DaemonClient::Call(const std::string& procedure, std::string_view json,
                                       Duration timeout) const {
  TRY_ASSIGN(http::Response response, Send(Head("POST", procedure), json, timeout));
  return std::move(response.body);
}

Result<> DaemonClient::Ping() const {
  TRY(Send(Head("GET", "/health"), "", kPingTimeout));
  return {};
}

Result<> DaemonClient::Init(const daemon::InitRequest& request) const {
  TRY(Call("/init", DumpJson(ToJson(request)), kTimeout));
  return {};
}

Result<> DaemonClient::Claim(const daemon::ClaimRequest& request) const {
  TRY(Call("/claim", DumpJson(ToJson(request)), kTimeout));
  return {};
}

Result<daemon::Status> DaemonClient::Status(Duration wait) const {
  const std::string target = wait == Duration() ? "/status" : "/status?wait=" + FormatDuration(wait);
  TRY_ASSIGN(const http::Response response, Send(Head("GET", target), "", wait + kTimeout));
  return ReadJsonText(response.body, daemon::ReadStatus);
}

Result<daemon::Stats> DaemonClient::Stats() const {
  TRY_ASSIGN(const http::Response response, Send(Head("GET", "/stats"), "", kTimeout));
  return ReadJsonText(response.body, daemon::ReadStats);
}

Result<std::vector<daemon::Event>> DaemonClient::Events(uint64_t after) const {
  return Send(Head("GET", EventsTarget(after)), "", kTimeout).map(ParseEvents);
}

Result<DaemonClient::LogPiece> DaemonClient::Logs(const std::string& service, uint64_t offset) const {
  return Send(Head("GET", LogsTarget(service, offset)), "", kTimeout).and_then(ParseLog);
}

DaemonClient::LastWords DaemonClient::FollowShutdown(uint64_t events_after,
                                                     const std::map<std::string, uint64_t>& log_offsets,
                                                     const std::function<void()>& stop,
                                                     Duration timeout) const {
  Loop loop;
  std::deque<Follower> followers;
  const auto follow = [&](const std::string& target) {
    followers.emplace_back(loop, endpoint_, Head("GET", target + "&follow=true"));
  };
  const auto run_until = [&](Follower::Stage stage, Duration limit) {
    bool late = false;
    Timer timer(loop, [&] {
      late = true;
      loop.Stop();
    });
    timer.Start(limit);
    for (const Follower& follower : followers) {
      while (follower.stage < stage && !late) loop.Run();
    }
  };
  follow(EventsTarget(events_after));
  for (const auto& [service, offset] : log_offsets) follow(LogsTarget(service, offset));
  run_until(Follower::kAttached, kAttachTimeout);
  stop();
  run_until(Follower::kEnded, timeout);

  auto follower = followers.begin();
  LastWords words{.events = ParseEvents(follower->response)};
  for (const auto& [service, offset] : log_offsets) {
    if (Result<LogPiece> piece = ParseLog((++follower)->response)) words.logs[service] = std::move(*piece);
  }
  return words;
}

double CpuPercent(uint64_t before, uint64_t after, Duration between) {
  if (after < before || between <= Duration()) return 0;
  return static_cast<double>(after - before) / static_cast<double>(between.count()) / 10;
}

}  // namespace nimbus
