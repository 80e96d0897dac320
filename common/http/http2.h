// HTTP/2 connections over any stream.
#pragma once

#include <functional>
#include <memory>

#include "common/http/exchange.h"
#include "common/io/loop.h"

namespace nimbus::http {

// After `on_closed` the connection does nothing more and should be retired.
std::unique_ptr<ServerConnection> ServeHttp2(Loop& loop, std::unique_ptr<Stream> stream, Service& service,
                                             std::function<void()> on_closed);

// `scheme` is "http" or "https".
std::unique_ptr<ClientConnection> ConnectHttp2(Loop& loop, std::unique_ptr<Stream> stream,
                                               std::string_view scheme, ClientEvents events);

}  // namespace nimbus::http
