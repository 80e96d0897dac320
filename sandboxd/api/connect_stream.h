// The server's side of a streaming Connect call.
#pragma once

#include "proto/daemon/connect.h"
#include "sandboxd/api/call.h"

namespace nimbus::sandboxd {

class ConnectStream : public http::Receiver {
 public:
  // A StreamHandler for a subclass.
  template <typename Subclass>
  static Result<std::unique_ptr<http::Receiver>> Open(Call& call) {
    TRY(CheckContentType(call.head));
    return std::make_unique<Subclass>(call);
  }

 protected:
  explicit ConnectStream(const Call& call);

  // By default the request has one message, which goes to Begin once the request has ended.
  virtual Result<> OnMessage(std::string_view message);
  virtual Result<> OnRequestEnd();
  virtual Result<> Begin(std::string_view /*message*/) { return {}; }

  void Send(std::string_view message);
  // Sends `message` from now on, as often as the client has asked.
  void KeepAlive(std::string_view message);
  void Finish(const Result<>& outcome);
  bool finished() const { return finished_; }

  Call call_;

 private:
  static Result<> CheckContentType(const http::RequestHead& head);

  void OnBody(std::string_view data) final;
  void OnEnd(const http::Headers& trailers) final;
  void OnAbort(const Error& error) final;
  Result<> ReadFrames();
  void SendFrame(std::string_view frame);

  connect_rpc::FrameReader frames_;
  std::optional<std::string> request_;
  std::string_view keep_alive_message_;
  Timer keep_alive_;
  bool head_sent_ = false;
  bool finished_ = false;
};

}  // namespace nimbus::sandboxd
