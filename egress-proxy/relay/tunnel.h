// Relays a protocol other than HTTP, byte for byte, if the policy names its host and port.
#pragma once

#include <functional>
#include <memory>

#include "egress-proxy/relay/flow.h"

namespace nimbus::egress {

class Tunnel final : Flow {
 public:
  struct Events {
    // The tunnel does nothing more and should be retired.
    std::function<void()> on_closed;
    // If set, the tunnel only finds out who speaks first. Should that be the client, its stream comes back
    // here with nothing consumed, in place of on_closed.
    std::function<void(std::unique_ptr<Stream>)> on_client_first;
  };

  static bool Permitted(const FlowContext& context, const Destination& destination);

  Tunnel(FlowContext& context, Destination destination, std::unique_ptr<Stream> client, Events events);

  // The client's stream had reported its end before the tunnel got it.
  void OnClientEndedEarly() { client_.eof = true; }

 private:
  struct Side final : Stream::Listener {
    Side(Tunnel& tunnel, uint64_t& counter) : owner(tunnel), received(counter) {}
    void OnData(std::string_view data) override;
    void OnEof() override;
    void OnDrain() override;
    void OnError(const Error& error) override;
    Side& other() const { return this == &owner.client_ ? owner.origin_ : owner.client_; }

    Tunnel& owner;
    uint64_t& received;
    std::unique_ptr<Stream> stream;
    bool eof = false;
  };

  RequestFacts Facts() const { return {.host = destination_.host, .port = destination_.port}; }
  void Begin();
  void OnDialled(tl::expected<Dialled, Refusal> result);
  void Refuse(const Refusal& refusal);
  void HandBack(std::string_view data);
  void CloseIfFinished();
  void JudgeAgain() override;
  void Cut(std::string_view error) override;

  Events events_;
  Side client_{*this, outcome_.bytes_out};
  Side origin_{*this, outcome_.bytes_in};
  std::string early_;  // What the client sent while the origin was being dialled.
  std::unique_ptr<Dialer::Dial> dial_;
  Task report_closed_{context_.loop, [this] { events_.on_closed(); }};
  bool closed_ = false;
};

}  // namespace nimbus::egress
