// Blocking calls to Docker's and Kubernetes' HTTP APIs.
#pragma once

#include <functional>
#include <string>

#include "common/http/client.h"

namespace nimbus::engine {

// An engine is called from many threads at once.
inline constexpr size_t kIdleConnections = 8;

struct Request {
  std::string method = "GET";
  std::string target;
  std::string json;
  http::Headers headers;
  int upload = -1;     // A file to send instead of `json`.
  Duration timeout{};  // Zero for the client's usual one.
  // Takes the body of a good response in pieces, and an empty piece every few milliseconds in between.
  // It returns true once it has had enough.
  std::function<bool(std::string_view)> reader;
};

// Any response is a success here. With no answer in time the error is kTimeout, and otherwise kUnavailable.
Result<http::Response> Send(const http::Client& client, const Request& request);

// The body of a good response, or the engine's own words with the kind that the status implies.
Result<std::string> BodyOf(http::Response response);

// Makes a reader that hands on whole lines, and an empty one in between.
std::function<bool(std::string_view)> ByLine(std::function<bool(std::string_view)> take);

// Gives an error one of the kinds that provider.h allows for a fault of the engine.
Error Blame(Error error);

// Whether a connection to `address` is accepted within a moment.
bool IsListening(const SocketAddress& address);

}  // namespace nimbus::engine
