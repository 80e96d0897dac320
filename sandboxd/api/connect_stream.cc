#include "sandboxd/api/connect_stream.h"

#include "common/base/text.h"

namespace nimbus::sandboxd {

Result<> ConnectStream::CheckContentType(const http::RequestHead& head) {
  const std::string_view type = Trim(Cut(head.headers.Get("Content-Type").value_or(""), ';').first);
  if (EqualsIgnoringCase(type, connect_rpc::kStreamContentType)) return {};
  return Fail(Error::kInvalid, "cannot read {}: this call takes {}", Quoted(type),
              connect_rpc::kStreamContentType);
}

ConnectStream::ConnectStream(const Call& call)
    : call_(call), keep_alive_(call.sandbox.loop(), [this] {
        if (!call_.responder.congested()) Send(keep_alive_message_);
      }) {
  http::Continue(call_.head, call_.responder);
}

Result<> ConnectStream::OnMessage(std::string_view message) {
  if (request_) return Fail(Error::kInvalid, "cannot read the request: this call takes one message");
  request_ = message;
  return {};
}

Result<> ConnectStream::OnRequestEnd() {
  if (!request_) return Fail(Error::kInvalid, "cannot read the request: it has no message");
  return Begin(*std::exchange(request_, std::nullopt));
}

void ConnectStream::Send(std::string_view message) { SendFrame(connect_rpc::EncodeFrame(message)); }

void ConnectStream::SendFrame(std::string_view frame) {
  if (!std::exchange(head_sent_, true)) {
    call_.responder.SendHead({.headers = {{"Content-Type", connect_rpc::kStreamContentType}}});
  }
  call_.responder.Write(frame);
}

void ConnectStream::KeepAlive(std::string_view message) {
  const auto seconds = ParseInteger<uint16_t>(call_.head.headers.Get("Keepalive-Ping-Interval").value_or(""));
  const Duration interval = seconds.value_or(0) != 0 ? std::chrono::seconds(*seconds) : kKeepAliveInterval;
  keep_alive_message_ = message;
  keep_alive_.Start(interval, interval);
}

void ConnectStream::Finish(const Result<>& outcome) {
  if (std::exchange(finished_, true)) return;
  SendFrame(connect_rpc::EncodeEndOfStream(outcome));
  call_.responder.End();
}

void ConnectStream::OnBody(std::string_view data) {
  frames_.Append(data);
  if (const Result<> read = ReadFrames(); !read) Finish(read);
}

Result<> ConnectStream::ReadFrames() {
  while (!finished_) {
    TRY_ASSIGN(const std::optional<connect_rpc::Frame> frame, frames_.Next());
    if (!frame) break;
    if (frame->last)
      return Fail(Error::kInvalid, "cannot read the request: only a response has an end frame");
    TRY(OnMessage(frame->message));
  }
  return {};
}

void ConnectStream::OnEnd(const http::Headers& /*trailers*/) {
  if (frames_.incomplete())
    return Finish(Fail(Error::kInvalid, "cannot read the request: it ends inside a frame"));
  if (const Result<> begun = OnRequestEnd(); !begun) Finish(begun);
}

void ConnectStream::OnAbort(const Error& error) { Finish(Failure(error)); }

}  // namespace nimbus::sandboxd
