// One connection from the workload. It finds out what the connection is, layer by layer, and hands it on.
//
//   proxy listener -> HTTP/1.1 -> CONNECT -+
//                                          +-> sniff -> TLS -> (ALPN or sniff) -> HTTP/1.1, HTTP/2, tunnel
//   transparent listener ------------------+        +-> HTTP/1.1, HTTP/2, tunnel
#pragma once

#include <functional>
#include <memory>

#include "egress-proxy/intercept/interceptor.h"
#include "egress-proxy/intercept/sniff.h"
#include "egress-proxy/relay/tunnel.h"

namespace nimbus::egress {

class Session final : Stream::Listener, http::Service {
 public:
  // `route` is empty for the proxy listener. After `on_closed` the session should be retired.
  Session(FlowContext& context, Interceptor& interceptor, std::unique_ptr<Stream> stream, Route route,
          std::function<void()> on_closed);

 private:
  void StartSniffing(std::unique_ptr<Stream> stream);
  void OnSilence();
  void Dispatch(Protocol protocol);
  void StartTunnel(bool tentative);
  void Close();

  void OnOpen() override;
  void OnData(std::string_view data) override;
  void OnEof() override;
  void OnError(const Error& error) override;

  std::unique_ptr<http::Receiver> OnRequest(http::RequestHead&& head, http::Responder& responder) override;
  void OnMalformed(int status, const Error& error, http::Responder& responder) override;
  Result<> AcceptConnect(const http::RequestHead& head, http::Responder& responder);

  FlowContext& context_;
  Interceptor& interceptor_;
  Route route_;
  std::function<void()> on_closed_;
  Timer timer_{context_.loop, [this] { OnSilence(); }};
  std::string sniffed_;
  TlsStream* handshaking_ = nullptr;

  // One of these has the stream.
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<http::ServerConnection> http_;
  std::unique_ptr<Tunnel> tunnel_;
};

}  // namespace nimbus::egress
