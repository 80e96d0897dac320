// HTTP/1.1 connections over any stream.
#pragma once

#include <functional>
#include <memory>

#include "common/http/exchange.h"
#include "common/io/loop.h"

namespace nimbus::http {

// How long a server waits for a request's head, on a new connection or between requests.
inline constexpr Duration kIdleTimeout = std::chrono::minutes(5);

// After `on_closed` the connection does nothing more and should be retired.
std::unique_ptr<ServerConnection> ServeHttp1(Loop& loop, std::unique_ptr<Stream> stream, Service& service,
                                             std::function<void()> on_closed);

std::unique_ptr<ClientConnection> ConnectHttp1(Loop& loop, std::unique_ptr<Stream> stream,
                                               ClientEvents events);

// One request on a connection of its own, which ends with the call. `stream` may still be connecting.
std::unique_ptr<Call> CallOnce(Loop& loop, std::unique_ptr<Stream> stream, const RequestHead& head,
                               ResponseReceiver& receiver);

}  // namespace nimbus::http
