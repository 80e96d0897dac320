#pragma once

#include <functional>
#include <memory>

#include "common/http/endpoint.h"
#include "controlplane/api/step.h"

namespace nimbus {

// Carries out a Forward, in flat memory: each side is paused while the other is behind.
class Relay final : public http::Receiver {
 public:
  // `on_status` is told the final status of the response.
  Relay(Loop& loop, const Forward& forward, http::Responder& client, std::function<void(int)> on_status);

  // What the client does.
  void OnBody(std::string_view data) override;
  void OnEnd(const http::Headers& trailers) override;
  void OnDrain() override;
  void OnAbort(const Error& error) override;

 private:
  struct Sandbox final : http::ResponseReceiver {
    explicit Sandbox(Relay& owner) : relay(owner) {}

    void OnHead(http::ResponseHead&& head) override;
    void OnBody(std::string_view data) override;
    void OnEnd(const http::Headers& trailers) override;
    void OnDrain() override;
    void OnAbort(const Error& error) override;

    Relay& relay;
    bool answered = false;
    int interim_heads = 0;
  };

  http::Responder& client_;
  bool inert_;
  http::Headers answer_headers_;
  std::function<void(int)> on_status_;
  Sandbox sandbox_{*this};
  std::unique_ptr<http::Call> call_;
};

}  // namespace nimbus
