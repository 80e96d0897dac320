#include <algorithm>
#include <list>

#include "common/base/text.h"
#include "common/http/http1.h"
#include "common/http/http2.h"
#include "common/http/http2_session.h"

namespace nimbus::http {
namespace {

bool IsForbidden(char c) { return (static_cast<unsigned char>(c) < ' ' && c != '\t') || c == 0x7f; }

// An HTTP/1 server can get a control byte past curl, where in HTTP/2 one would fail the whole response.
std::optional<Headers> MendedIfNeeded(const Headers& fields) {
  bool needed = false;
  for (const Field field : fields) needed = needed || std::ranges::any_of(field.value, IsForbidden);
  if (!needed) return std::nullopt;
  Headers mended;
  for (const Field field : fields) {
    std::string value(field.value);
    std::ranges::replace_if(value, IsForbidden, ' ');
    mended.AddChecked(field.name, Trim(value));
  }
  return mended;
}

// HTTP/2 may split Cookie into several fields; HTTP/1.1 needs it whole.
void JoinCookies(Headers& headers) {
  std::string joined;
  size_t count = 0;
  for (const Field field : headers) {
    if (field.name == "cookie") joined.append(count++ > 0 ? "; " : "").append(field.value);
  }
  if (count > 1) headers.Set("cookie", joined);
}

class Http2Server final : public ServerConnection, Http2Session {
 public:
  Http2Server(Loop& loop, std::unique_ptr<Stream> stream, Service& service, std::function<void()> on_closed)
      : Http2Session(loop, std::move(stream), Role::kServer, std::move(on_closed)), service_(service) {
    idle_timer_.Start(kIdleTimeout);
  }

  ~Http2Server() override {
    for (const auto& exchange : exchanges_) std::exchange(exchange->channel, nullptr)->link = nullptr;
  }

  bool idle() const override { return channel_count() == 0; }

 private:
  struct Exchange final : Linked<Responder> {
    explicit Exchange(Http2Server& owner) : connection(owner) {}
    ~Exchange() override { owned_receiver.reset(); }

    void SendHead(const ResponseHead& head) override {
      if (channel != nullptr && !channel->out_ended && !head_sent) connection.SendHead(*this, head);
    }
    void End(const Headers& trailers) override {
      if (channel == nullptr) return;
      if (!head_sent && !channel->out_ended) return Abort();
      const std::optional<Headers> mended = MendedIfNeeded(trailers);
      channel->End(mended ? *mended : trailers);
      channel->Unlink();
      connection.OnLinkLost(*this);
    }
    void Abort() override {
      if (channel == nullptr) return;
      channel->Cancel(NGHTTP2_INTERNAL_ERROR);
      connection.OnLinkLost(*this);
    }

    Http2Server& connection;
    std::list<std::unique_ptr<Exchange>>::iterator position;
    std::unique_ptr<Receiver> owned_receiver;
    bool head_request = false;
    bool head_sent = false;
  };

  Exchange& AddExchange(Channel& channel) {
    Exchange& exchange = *exchanges_.emplace_front(std::make_unique<Exchange>(*this));
    exchange.position = exchanges_.begin();
    exchange.channel = &channel;
    channel.link = &exchange;
    return exchange;
  }

  void OnHead(Channel& channel) override {
    channel.head_received = true;
    const auto pseudo = [&](std::string_view name) {
      return std::string(channel.pseudo.Get(name).value_or(""));
    };
    RequestHead head{.method = pseudo(":method"),
                     .target = pseudo(":path"),
                     .authority = pseudo(":authority"),
                     .headers = std::exchange(channel.fields, {}),
                     .has_body = !channel.in_ended,
                     .content_length = channel.content_length,
                     .scheme = pseudo(":scheme"),
                     .target_authority = pseudo("host"),
                     .version = Version::kHttp2};
    if (head.authority.empty()) head.authority.swap(head.target_authority);
    // nghttp2 looks at the path only for these two schemes.
    if (head.method != "CONNECT" && head.scheme != "https" && head.scheme != "http") {
      return OnBadHead(channel, 400, {"the scheme is neither http nor https", Error::kInvalid});
    }
    JoinCookies(head.headers);
    Exchange& exchange = AddExchange(channel);
    exchange.head_request = head.method == "HEAD";
    exchange.owned_receiver = service_.OnRequest(std::move(head), exchange);
    exchange.receiver = exchange.owned_receiver.get();
    if (exchange.receiver == nullptr) exchange.Abort();  // Does nothing once answered.
  }

  void OnMessageEnd(Channel& channel, const Headers& trailers) override {
    channel.link->receiver->OnEnd(trailers);
  }

  void OnBadHead(Channel& channel, int status, const Error& error) override {
    Exchange& exchange = AddExchange(channel);
    exchange.head_request = channel.pseudo.Get(":method") == "HEAD";
    service_.OnMalformed(status, error, exchange);
    exchange.Abort();
  }

  void OnLinkLost(Link& link) override {
    const auto position = static_cast<Exchange&>(link).position;
    loop_.Retire(std::move(*position));
    exchanges_.erase(position);
  }

  void OnChannelsChanged() override {
    if (idle()) idle_timer_.Start(kIdleTimeout);
  }

  void SendHead(Exchange& exchange, const ResponseHead& head) {
    const std::string status = std::to_string(head.status);
    const std::string length = std::to_string(head.content_length.value_or(0));
    const std::optional<Headers> mended = MendedIfNeeded(head.headers);
    std::vector<nghttp2_nv>& fields = Fields({{":status", status}}, mended ? *mended : head.headers);
    Channel& channel = *exchange.channel;
    if (head.status < 200) {
      channel.CountHint(head.headers.bytes());
      nghttp2_submit_headers(raw(), NGHTTP2_FLAG_NONE, channel.id, nullptr, fields.data(), fields.size(),
                             nullptr);
    } else {
      if (head.content_length && head.status != 204) AddField(fields, {"content-length", length});
      exchange.head_sent = true;
      channel.sends_body = head.has_body && AllowsBody(exchange.head_request, head.status);
      nghttp2_submit_response(raw(), channel.id, fields.data(), fields.size(),
                              channel.sends_body ? Body() : nullptr);
    }
    ScheduleSend();
  }

  void OnIdleTimeout() {
    if (!exchanges_.empty() || !idle()) return idle_timer_.Start(kIdleTimeout);
    nghttp2_session_terminate_session(raw(), NGHTTP2_NO_ERROR);
    ScheduleSend();
  }

  Service& service_;
  Timer idle_timer_{loop_, [this] { OnIdleTimeout(); }};
  std::list<std::unique_ptr<Exchange>> exchanges_;
};

}  // namespace

std::unique_ptr<ServerConnection> ServeHttp2(Loop& loop, std::unique_ptr<Stream> stream, Service& service,
                                             std::function<void()> on_closed) {
  return std::make_unique<Http2Server>(loop, std::move(stream), service, std::move(on_closed));
}

}  // namespace nimbus::http
