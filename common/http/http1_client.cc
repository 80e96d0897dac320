#include "common/http/http1.h"
#include "common/http/http1_response_parser.h"
#include "common/http/http1_writer.h"

namespace nimbus::http {
namespace {

class Http1Client final : public ClientConnection, Stream::Listener, Http1ResponseParser::Delegate {
 public:
  Http1Client(Loop& loop, std::unique_ptr<Stream> stream, ClientEvents events)
      : stream_(std::move(stream)), events_(std::move(events)), report_closed_(loop, [this] {
          if (events_.on_closed) events_.on_closed();
        }) {
    stream_->set_listener(this);
    stream_->Pause(false);
  }

  ~Http1Client() override { Detach(); }

  bool available() const override { return idle() && !closed_ && !feeding_; }
  bool idle() const override { return call_ == nullptr && !draining_; }

  std::unique_ptr<Call> Start(const RequestHead& head, ResponseReceiver& receiver) override {
    auto call = std::make_unique<Request>(this, receiver);
    call_ = call.get();
    call_->wants_upgrade = !head.upgrade.empty();
    parser_.set_head_request(head.method == "HEAD");
    writer_.WriteHead(*stream_, head);
    return call;
  }

  void Close() {
    Detach();
    stream_->Close();
    if (!std::exchange(closed_, true)) report_closed_.Schedule();
  }

 private:
  struct Request final : Call {
    Request(Http1Client* owner, ResponseReceiver& listener) : connection(owner), receiver(listener) {}
    ~Request() override { Cancel(); }

    void Write(std::string_view data) override {
      if (connection != nullptr && !ended) connection->writer_.WriteBody(*connection->stream_, data);
    }
    void End(const Headers& trailers) override {
      if (connection != nullptr && !std::exchange(ended, true)) connection->EndRequest(trailers);
    }
    void Abort() override { Cancel(); }
    bool end_confirmed() const override { return confirmed; }
    bool congested() const override { return connection != nullptr && connection->stream_->congested(); }
    void Pause(bool paused) override {
      if (connection != nullptr) connection->stream_->Pause(paused);
    }

    void Cancel() const {
      if (connection == nullptr) return;
      if (connection->upgraded_) connection->stream_->Reset();
      connection->Close();
    }

    Http1Client* connection;
    ResponseReceiver& receiver;
    bool wants_upgrade = false;
    bool ended = false;
    bool confirmed = true;
  };

  void EndRequest(const Headers& trailers) {
    if (upgraded_) {
      stream_->Shutdown();
      if (eof_) Drain();
    } else if (!writer_.End(*stream_, trailers)) {
      reusable_ = false;
      stream_->Shutdown();  // The body fell short of its length, and the server must not wait for more.
    }
  }

  void OnData(std::string_view data) override {
    feeding_ = true;
    while (!data.empty() && !closed_) {
      if (call_ == nullptr) {
        Close();  // Nobody asked for these bytes, and the next request must not take them for its answer.
      } else if (upgraded_) {
        call_->receiver.OnBody(std::exchange(data, {}));
      } else if (const Result<> fed = parser_.Feed(data); !fed) {
        OnError({"cannot read the response: " + fed.error().message, Error::kInvalid});
      }
    }
    feeding_ = false;
    if (available() && events_.on_available) events_.on_available();
  }

  void OnResponseHead(ResponseHead&& head) override {
    if (call_ == nullptr) return;
    informational_ = head.status < 200;
    if (head.status == 101) {
      if (!call_->wants_upgrade) return OnError({"the server switched protocols unasked", Error::kInvalid});
      upgraded_ = true;
      call_->ended = false;
      writer_.Upgrade();
    }
    call_->receiver.OnHead(std::move(head));
  }

  void OnBody(std::string_view data) override {
    if (call_ != nullptr) call_->receiver.OnBody(data);
  }

  void OnEnd(const Headers& trailers) override {
    if (call_ == nullptr || informational_) return;
    const bool reusable = reusable_ && call_->ended && parser_.keep_alive() && stream_->queued() == 0;
    call_->confirmed = !eof_ || stream_->end_confirmed();
    ResponseReceiver& receiver = Detach()->receiver;
    if (reusable) {
      stream_->Pause(false);
    } else {
      Close();
    }
    receiver.OnEnd(trailers);
  }

  void OnEof() override {
    eof_ = true;
    if (upgraded_ && call_ != nullptr) {
      ResponseReceiver& receiver = call_->receiver;
      if (call_->ended) Drain();
      receiver.OnEnd({});
    } else if (!parser_.FinishAtEof()) {
      OnError({"the connection closed before the end of the response", Error::kUnavailable});
    }
  }

  void OnDrain() override {
    if (draining_) return Close();
    if (call_ != nullptr) call_->receiver.OnDrain();
  }

  void OnError(const Error& error) override {
    const Request* call = call_;
    Close();
    if (call != nullptr) call->receiver.OnAbort(error);
  }

  // Both halves of a tunnel have ended, and its last bytes may still be queued.
  void Drain() {
    Detach();
    draining_ = true;
    if (stream_->queued() == 0) Close();
  }

  Request* Detach() {
    if (call_ != nullptr) call_->connection = nullptr;
    return std::exchange(call_, nullptr);
  }

  std::unique_ptr<Stream> stream_;
  ClientEvents events_;
  Task report_closed_;
  Http1ResponseParser parser_{*this};
  Http1Writer writer_;
  Request* call_ = nullptr;
  bool reusable_ = true;
  bool feeding_ = false;
  bool informational_ = false;
  bool upgraded_ = false;
  bool eof_ = false;
  bool draining_ = false;
  bool closed_ = false;
};

class SoleCall final : public Call {
 public:
  SoleCall(Loop& loop, std::unique_ptr<Stream> stream, const RequestHead& head, ResponseReceiver& receiver)
      : loop_(loop),
        connection_(std::make_unique<Http1Client>(loop, std::move(stream), ClientEvents())),
        call_(connection_->Start(head, receiver)) {}

  ~SoleCall() override {
    call_.reset();
    connection_->Close();
    loop_.Retire(std::move(connection_));  // This may be inside one of its callbacks.
  }

  void Write(std::string_view data) override { call_->Write(data); }
  void End(const Headers& trailers) override { call_->End(trailers); }
  bool congested() const override { return call_->congested(); }
  void Pause(bool paused) override { call_->Pause(paused); }
  void Abort() override { call_->Abort(); }

 private:
  Loop& loop_;
  std::unique_ptr<Http1Client> connection_;
  std::unique_ptr<Call> call_;
};

}  // namespace

std::unique_ptr<ClientConnection> ConnectHttp1(Loop& loop, std::unique_ptr<Stream> stream,
                                               ClientEvents events) {
  return std::make_unique<Http1Client>(loop, std::move(stream), std::move(events));
}

std::unique_ptr<Call> CallOnce(Loop& loop, std::unique_ptr<Stream> stream, const RequestHead& head,
                               ResponseReceiver& receiver) {
  return std::make_unique<SoleCall>(loop, std::move(stream), head, receiver);
}

}  // namespace nimbus::http
