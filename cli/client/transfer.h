#pragma once

#include <functional>
#include <string>

#include "common/http/fetch.h"

namespace nimbus {

// The moving parts of one request. Each may be empty, and each may block.
struct Transfer {
  // The next piece of the request's body; an empty one at its end. A failure breaks the request off.
  std::function<Result<std::string>()> source;
  std::function<Result<>(std::string_view)> sink;
  std::function<void(const http::ResponseHead&)> on_head;  // Interim ones too.
  int cancel_fd = -1;                                      // The request is broken off once this is readable.
};

// Makes a request of any size in flat memory, and blocks until it is over. An error response is a failure
// with the server's message.
Result<http::ResponseHead> RunTransfer(const http::Endpoint& endpoint, http::RequestHead head,
                                       const Transfer& transfer);

// A source that reads `fd` to its end. It waits even if `fd` is non-blocking, as any program that shares a
// standard stream can make it.
std::function<Result<std::string>()> ReadFrom(int fd);

}  // namespace nimbus
