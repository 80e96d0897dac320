// Speaking to a company's own proxy, which --upstream-proxy names.
#pragma once

#include <functional>

#include "common/http/message.h"
#include "common/io/stream.h"
#include "proto/proxy/network_flags.h"

namespace nimbus::egress {

// A plain HTTP request as that proxy takes it. Most permit CONNECT to no port but 443.
http::RequestHead ForUpstream(http::RequestHead head, const HostName& host, uint16_t port,
                              const UpstreamProxy& upstream);

// What to tell the workload of an answer that is not 2xx. The answer's own text may quote the password.
Error UpstreamRefusal(int status);

// Asks for a tunnel on a stream to that proxy, and calls `on_done` once. The stream needs a new listener
// then.
class ConnectRequest final : Stream::Listener {
 public:
  ConnectRequest(Stream& stream, const HostName& host, uint16_t port, const UpstreamProxy& upstream,
                 std::function<void(const Result<>&)> on_done);

 private:
  void OnData(std::string_view data) override;
  void OnEof() override { Finish(Fail(Error::kUnavailable, "the upstream proxy closed the connection")); }
  void OnError(const Error& error) override { Finish(Failure(error.Within("the upstream proxy"))); }
  void Finish(const Result<>& outcome);

  Stream& stream_;
  std::function<void(const Result<>&)> on_done_;
  std::string head_;
};

}  // namespace nimbus::egress
