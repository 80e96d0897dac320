// Blocking HTTP/1.1 requests, for worker threads and commands.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/http/endpoint.h"

namespace nimbus::http {

inline constexpr Duration kNoTimeout = std::chrono::hours(24 * 365);

// Each of its functions may be empty, and may block.
struct Request {
  RequestHead head;
  std::string_view body;
  // In place of `body`: its next piece, and an empty one at its end. A failure breaks the request off.
  std::function<Result<std::string>()> source;

  std::function<void(const ResponseHead&)> on_head;  // Interim ones too, but no error's.
  // Takes the body of a response that is no error, which is then not kept.
  std::function<Result<>(std::string_view)> sink;
  // Asked after each piece that `sink` takes, and every few milliseconds in between. True ends the request.
  std::function<bool()> enough;

  Duration timeout = kNoTimeout;
  size_t max_kept_bytes = 1 << 20;
  int cancel_fd = -1;  // The request is broken off once this is readable.
};

struct Response {
  ResponseHead head;
  std::string body;
};

// Keeps connections open for later requests. Copies share them, and any thread may call.
class Client {
 public:
  explicit Client(Endpoint endpoint = {}, size_t max_idle_connections = 1);

  // A response of any status is a success. Without one in time, the error is kTimeout.
  Result<Response> Send(const Request& request) const;

  const Endpoint& endpoint() const { return endpoint_; }

 private:
  class IdleConnections;

  Endpoint endpoint_;
  std::shared_ptr<IdleConnections> idle_;
};

// A source that reads `fd` to its end. It waits even if `fd` is non-blocking, as any program that shares a
// standard stream can make it.
std::function<Result<std::string>()> ReadFrom(int fd);

}  // namespace nimbus::http
