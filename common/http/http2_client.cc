#include "common/base/text.h"
#include "common/http/http2.h"
#include "common/http/http2_session.h"

namespace nimbus::http {
namespace {

class Http2Client final : public ClientConnection, Http2Session {
 public:
  Http2Client(Loop& loop, std::unique_ptr<Stream> stream, std::string_view scheme, ClientEvents events)
      : Http2Session(loop, std::move(stream), Role::kClient, std::move(events.on_closed)),
        scheme_(scheme),
        report_available_(loop, [this, report = std::move(events.on_available)] {
          if (available()) report();
        }) {}

  bool available() const override {
    const uint32_t theirs =
        nghttp2_session_get_remote_settings(raw(), NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    return !closed() && channel_count() < std::min(theirs, kMaxStreams) &&
           nghttp2_session_check_request_allowed(raw()) != 0;
  }

  bool idle() const override { return channel_count() == 0; }

  std::unique_ptr<Call> Start(const RequestHead& head, ResponseReceiver& receiver) override {
    const std::string length = std::to_string(head.content_length.value_or(0));
    std::vector<nghttp2_nv>& fields = Fields({{":method", head.method},
                                              {":scheme", scheme_},
                                              {":authority", head.authority},
                                              {":path", head.target}},
                                             head.headers);
    if (head.content_length) AddField(fields, {"content-length", length});
    const int32_t id = nghttp2_submit_request(raw(), nullptr, fields.data(), fields.size(),
                                              head.has_body ? Body() : nullptr, nullptr);
    if (id < 0) throw std::bad_alloc();  // available() has ruled out the other causes.
    auto request = std::make_unique<Request>();
    request->head_request = head.method == "HEAD";
    request->receiver = &receiver;
    request->channel = &AddChannel(id);
    request->channel->link = request.get();
    request->channel->sends_body = head.has_body;
    ScheduleSend();
    return request;
  }

 private:
  struct Request final : Linked<Call> {
    ~Request() override { Abort(); }

    void End(const Headers& trailers) override {
      if (channel != nullptr) channel->End(trailers);
    }
    void Abort() override {
      if (channel != nullptr) channel->Cancel(NGHTTP2_CANCEL);
    }
    bool refused() const override { return reset_code == NGHTTP2_REFUSED_STREAM || needs_http1(); }
    bool needs_http1() const override { return reset_code == NGHTTP2_HTTP_1_1_REQUIRED; }

    bool head_request = false;
  };

  void OnHead(Channel& channel) override {
    const int status =
        ParseInteger<int>(std::exchange(channel.pseudo, {}).Get(":status").value_or("")).value_or(0);
    channel.head_received = status >= 200;
    ResponseHead head{status, std::exchange(channel.fields, {}), std::exchange(channel.content_length, {})};
    if (channel.link == nullptr) return;
    if (status < 100 || status == 101)
      return OnBadHead(channel, 400, {"the status is not valid", Error::kInvalid});
    head.has_body =
        !channel.in_ended && AllowsBody(static_cast<Request*>(channel.link)->head_request, status);
    static_cast<ResponseReceiver*>(channel.link->receiver)->OnHead(std::move(head));
  }

  void OnMessageEnd(Channel& channel, const Headers& trailers) override {
    Receiver& receiver = *channel.link->receiver;
    // The server has answered, so the rest of an unfinished request is of no use to it.
    if (channel.sends_body && !channel.out_ended) {
      channel.Cancel(NGHTTP2_CANCEL);
    } else {
      channel.Unlink();
    }
    receiver.OnEnd(trailers);
  }

  void OnBadHead(Channel& channel, int /*status*/, const Error& error) override {
    Fail(channel, error.Within("cannot read the response"));
    channel.Cancel(NGHTTP2_PROTOCOL_ERROR);
  }

  void OnChannelsChanged() override { report_available_.Schedule(); }

  std::string scheme_;
  Task report_available_;
};

}  // namespace

std::unique_ptr<ClientConnection> ConnectHttp2(Loop& loop, std::unique_ptr<Stream> stream,
                                               std::string_view scheme, ClientEvents events) {
  return std::make_unique<Http2Client>(loop, std::move(stream), scheme, std::move(events));
}

}  // namespace nimbus::http
