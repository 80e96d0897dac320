// E2B's process.Process service.
#include <csignal>

#include "common/base/text.h"
#include "sandboxd/api/connect_stream.h"
#include "sandboxd/api/routes.h"
#include "sandboxd/api/wire.h"

namespace nimbus::sandboxd {
namespace {

constexpr size_t kMaxBytesPerEvent = 64 * 1024;
// A reader that takes nothing for this long no longer holds back the command's other readers.
constexpr Duration kStalledAfter = std::chrono::seconds(2);

daemon::Selector SelectorIn(const Node& request) { return daemon::ReadSelector(request["process"]); }

// A command whose main process lives.
Result<std::shared_ptr<Job>> FindRunning(Call& call, const daemon::Selector& selector) {
  TRY_ASSIGN(std::shared_ptr<Job> job, call.sandbox.commands().Find(selector));
  if (job->exit()) return Fail(Error::kNotFound, "cannot reach process {}: it has ended", job->pid());
  return job;
}

Result<InputPipe*> InputOf(Job& job) {
  if (job.input() != nullptr) return job.input();
  return Fail(Error::kInvalid, "cannot send input to process {}: it was started without stdin", job.pid());
}

Failure InputLost() { return Fail(Error::kInvalid, "cannot send input: the process closed its stdin first"); }

// The JavaScript SDK passes on a computed limit as it is, fraction and all.
Result<Duration> ReadTimeout(std::string_view header) {
  const auto [whole, fraction] = Cut(header, '.');
  const std::optional<int64_t> count = ParseInteger<int64_t>(whole);
  if (!count || whole.starts_with('-') || !std::all_of(fraction.begin(), fraction.end(), IsDigit)) {
    return Fail(Error::kInvalid, "Connect-Timeout-Ms is {}, not a number of milliseconds", Quoted(header));
  }
  const bool has_fraction = fraction.find_first_not_of('0') != fraction.npos;
  return Duration(std::max<int64_t>(*count, has_fraction ? 1 : 0));  // 0 would be no limit.
}

// Sends a command's start, output and end.
class OutputStream : public ConnectStream {
 protected:
  explicit OutputStream(const Call& call)
      : ConnectStream(call), stall_(call.sandbox.loop(), [this] { hold_->MarkStalled(); }) {}

  void Attach(std::shared_ptr<Job> job, uint64_t offset) {
    job_ = std::move(job);
    hold_.emplace(job_->log(), std::min(offset, job_->log().end()));
    changes_.emplace(call_.sandbox.loop(), job_->log().written(), [this] { OnDrain(); });
  }

 private:
  void OnDrain() final {
    if (!job_ || finished()) return;
    if (job_->error()) return Finish(Failure(*job_->error()));
    if (job_->pid() == 0) return;
    if (!std::exchange(announced_, true)) {
      Send(daemon::EncodeStarted(job_->pid()));
      KeepAlive(daemon::kKeepAliveEvent);
    }
    // What descendants write after this is not the command's output.
    if (job_->complete()) stop_ = std::min(stop_, job_->log().end());
    while (hold_->offset() < std::min(stop_, job_->log().end())) {
      if (call_.responder.congested()) {
        if (!stall_.running()) stall_.Start(kStalledAfter);
        return;
      }
      stall_.Stop();
      SendOutput();
    }
    if (!job_->complete()) return;
    const daemon::Exit& exit = *job_->exit();
    Send(daemon::EncodeEnd(exit));
    Finish(exit.reason == daemon::Exit::Reason::kTimeout ? Fail(Error::kTimeout, "{}", exit.message)
                                                         : Result<>());
  }

  void SendOutput() {
    const OutputLog& log = job_->log();
    const uint64_t offset = std::max(hold_->offset(), log.begin());
    const OutputLog::Piece piece = log.At(offset, kMaxBytesPerEvent);
    if (const uint64_t skipped = offset - hold_->offset(); skipped != 0) {
      const bool terminal = piece.channel == daemon::Channel::kTerminal;
      Send(daemon::EncodeOutput(terminal ? piece.channel : daemon::Channel::kStderr, GapNotice(skipped),
                                offset, skipped));
    }
    Send(daemon::EncodeOutput(piece.channel, piece.bytes, offset));
    hold_->MoveTo(offset + piece.bytes.size());
  }

  std::shared_ptr<Job> job_;
  std::optional<OutputLog::Hold> hold_;
  std::optional<Subscription> changes_;
  Timer stall_;
  uint64_t stop_ = UINT64_MAX;
  bool announced_ = false;
};

class StartStream final : public OutputStream {
 public:
  explicit StartStream(const Call& call) : OutputStream(call) {}

 private:
  Result<> Begin(std::string_view message) override {
    TRY_ASSIGN(daemon::StartRequest request, ParseMessage(message, daemon::ReadStartRequest));
    TRY_ASSIGN(const Duration timeout,
               ReadTimeout(call_.head.headers.Get("Connect-Timeout-Ms").value_or("0")));
    TRY_ASSIGN(const Settings* settings, call_.sandbox.settings());
    TRY_ASSIGN(const std::string user, call_.UserName());
    TRY_ASSIGN(std::shared_ptr<Job> job,
               call_.sandbox.commands().Start(*settings, std::move(request), user, timeout));
    Attach(std::move(job), 0);
    return {};
  }
};

class ReattachStream final : public OutputStream {
 public:
  explicit ReattachStream(const Call& call) : OutputStream(call) {}

 private:
  Result<> Begin(std::string_view message) override {
    daemon::Selector selector;
    uint64_t offset = 0;
    TRY(ReadMessage(message, [&](const Node& request) {
      selector = SelectorIn(request);
      offset = request["offset"].Integer(0, INT64_MAX);
    }));
    TRY_ASSIGN(std::shared_ptr<Job> job, call_.sandbox.commands().Find(selector));
    Attach(std::move(job), offset);
    return {};
  }
};

// Reads from the client only as fast as the process does.
class InputStream final : public ConnectStream {
 public:
  explicit InputStream(const Call& call) : ConnectStream(call) {}

 private:
  Result<> OnMessage(std::string_view message) override {
    std::optional<daemon::Selector> selector;
    std::optional<std::string> bytes;
    TRY(ReadMessage(message, [&](const Node& request) {
      if (request["start"]) selector = SelectorIn(request["start"]);
      if (request["data"]) bytes = daemon::ReadInput(request["data"]["input"]);
    }));
    if (selector.has_value() == (job_ != nullptr)) {
      return Fail(Error::kInvalid, "cannot read the input: start must be the first message, and only that");
    }
    if (selector) {
      TRY_ASSIGN(job_, FindRunning(call_, *selector));
      TRY_ASSIGN(input_, InputOf(*job_));
      progress_.emplace(call_.sandbox.loop(), input_->progressed(), [this] { OnProgress(); });
    }
    if (bytes) {
      TRY_ASSIGN(goal_, input_->Write(*bytes));
    }
    OnProgress();
    return {};
  }

  Result<> OnRequestEnd() override {
    if (input_ == nullptr) return Fail(Error::kInvalid, "cannot read the request: it has no message");
    ended_ = true;
    OnProgress();
    return {};
  }

  void OnProgress() {
    const bool waiting = input_->taken() < goal_;
    if (waiting && input_->closed()) return Finish(InputLost());
    call_.responder.Pause(waiting);
    if (waiting || !ended_) return;
    Send("{}");
    Finish({});
  }

  std::shared_ptr<Job> job_;
  InputPipe* input_ = nullptr;
  std::optional<Subscription> progress_;
  uint64_t goal_ = 0;
  bool ended_ = false;
};

Result<> List(Call& call, std::string_view /*body*/) {
  return call.Reply(EncodeRunning(call.sandbox.commands()));
}

Result<> SendInput(Call& call, std::string_view body) {
  daemon::Selector selector;
  std::string bytes;
  TRY(ReadMessage(body, [&](const Node& request) {
    selector = SelectorIn(request);
    bytes = daemon::ReadInput(request["input"]);
  }));
  TRY_ASSIGN(const std::shared_ptr<Job> job, FindRunning(call, selector));
  TRY_ASSIGN(InputPipe* const input, InputOf(*job));
  TRY_ASSIGN(const uint64_t goal, input->Write(bytes));
  call.pending = std::make_shared<Subscription>(call.sandbox.loop(), input->progressed(), [&call, job, goal] {
    if (job->input()->taken() >= goal) {
      call.Reply("{}");
    } else if (job->input()->closed()) {
      call.Refuse(InputLost().value());
    }
  });
  return {};
}

Result<> CloseStdin(Call& call, std::string_view body) {
  TRY_ASSIGN(const daemon::Selector selector, ParseMessage(body, SelectorIn));
  TRY_ASSIGN(const std::shared_ptr<Job> job, FindRunning(call, selector));
  job->CloseInput();
  return call.Reply("{}");
}

Result<> Update(Call& call, std::string_view body) {
  daemon::Selector selector;
  std::optional<daemon::TerminalSize> size;
  TRY(ReadMessage(body, [&](const Node& request) {
    selector = SelectorIn(request);
    if (request["pty"]) size = daemon::ReadTerminalSize(request["pty"]);
  }));
  TRY_ASSIGN(const std::shared_ptr<Job> job, FindRunning(call, selector));
  if (size) TRY(job->Resize(*size));
  return call.Reply("{}");
}

Result<> SendSignal(Call& call, std::string_view body) {
  daemon::Selector selector;
  int signal = 0;
  TRY(ReadMessage(body, [&](const Node& request) {
    selector = SelectorIn(request);
    signal = daemon::ReadSignal(request["signal"]);
  }));
  // It also reaches what a command that has ended left running.
  TRY_ASSIGN(const std::shared_ptr<Job> job, call.sandbox.commands().Find(selector));
  if (job->gone()) return Fail(Error::kNotFound, "cannot signal process {}: it has ended", job->pid());
  job->Stop(
      {.what = signal == SIGKILL ? "was killed on request" : "was stopped on request", .signal = signal});
  if (signal != SIGKILL) return call.Reply("{}");
  // So that the caller can count on its ports and files being free.
  call.pending = std::make_shared<Subscription>(call.sandbox.loop(), job->log().written(), [&call, job] {
    if (job->gone()) call.Reply("{}");
  });
  return {};
}

constexpr Route kProcessRoutes[] = {
    {"POST", "/process.Process/Start", nullptr, ConnectStream::Open<StartStream>},
    {"POST", "/process.Process/Connect", nullptr, ConnectStream::Open<ReattachStream>},
    {"POST", "/process.Process/StreamInput", nullptr, ConnectStream::Open<InputStream>},
    {"POST", "/process.Process/List", List},
    {"POST", "/process.Process/SendInput", SendInput},
    {"POST", "/process.Process/CloseStdin", CloseStdin},
    {"POST", "/process.Process/Update", Update},
    {"POST", "/process.Process/SendSignal", SendSignal},
};

}  // namespace

std::span<const Route> ProcessRoutes() { return kProcessRoutes; }

}  // namespace nimbus::sandboxd
