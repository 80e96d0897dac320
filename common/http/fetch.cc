#include "common/http/fetch.h"

#include "common/http/http1.h"
#include "common/io/socket.h"
#include "common/io/tls.h"

namespace nimbus::http {
namespace {

class Collector final : public ResponseReceiver {
 public:
  Collector(Loop& loop, size_t limit) : loop_(loop), limit_(limit) {}

  Result<Response> outcome = Response();

  void OnHead(ResponseHead&& head) override {
    if (!done_) outcome->head = std::move(head);
  }
  void OnBody(std::string_view data) override {
    if (!done_ && outcome->body.append(data).size() > limit_) {
      OnAbort({fmt::format("the response is over the limit of {} bytes", limit_), Error::kExhausted});
    }
  }
  void OnEnd(const Headers& /*trailers*/) override {
    done_ = true;
    loop_.Stop();
  }
  void OnAbort(const Error& error) override {
    if (!done_) outcome = Failure(error);
    OnEnd({});
  }

 private:
  Loop& loop_;
  size_t limit_;
  bool done_ = false;
};

}  // namespace

std::unique_ptr<Call> Open(Loop& loop, const Endpoint& endpoint, RequestHead head,
                           ResponseReceiver& receiver) {
  std::unique_ptr<Stream> stream = Socket::Connect(loop, endpoint.address);
  if (endpoint.tls) stream = TlsStream::Connect(loop, std::move(stream), endpoint.tls.get(), endpoint.host);
  if (head.authority.empty()) head.authority = endpoint.host;
  return CallOnce(loop, std::move(stream), head, receiver);
}

Result<Response> Fetch(const Endpoint& endpoint, RequestHead head, std::string_view body, Duration timeout,
                       size_t max_response_bytes) {
  Loop loop;
  Collector collector(loop, max_response_bytes);
  Timer deadline(loop, [&] {
    collector.OnAbort({fmt::format("no answer within {} ms", timeout.count()), Error::kTimeout});
  });
  deadline.Start(timeout);
  head.has_body = !body.empty();
  if (head.has_body || head.method == "PUT" || head.method == "POST") head.content_length = body.size();
  const std::unique_ptr<Call> call = Open(loop, endpoint, std::move(head), collector);
  call->Write(body);
  call->End();
  loop.Run();
  return std::move(collector.outcome);
}

}  // namespace nimbus::http
