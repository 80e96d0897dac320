#include "common/http/endpoint.h"

#include "common/http/http1.h"
#include "common/io/socket.h"
#include "common/io/tls.h"

namespace nimbus::http {

std::unique_ptr<Call> Open(Loop& loop, const Endpoint& endpoint, RequestHead head,
                           ResponseReceiver& receiver) {
  std::unique_ptr<Stream> stream = Socket::Connect(loop, endpoint.address);
  if (endpoint.tls) stream = TlsStream::Connect(loop, std::move(stream), endpoint.tls.get(), endpoint.host);
  if (head.authority.empty()) head.authority = endpoint.host;
  return CallOnce(loop, std::move(stream), head, receiver);
}

}  // namespace nimbus::http
