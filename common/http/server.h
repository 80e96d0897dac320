// What an HTTP/1.1 API needs around its Service.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>

#include "common/http/exchange.h"
#include "common/io/socket.h"

namespace nimbus::http {

class Server {
 public:
  struct Options {
    // At the limit a newcomer takes the place of an idle connection, or is closed if there is none.
    size_t max_connections = 1024;
    // Puts TLS around each connection.
    std::function<std::unique_ptr<Stream>(std::unique_ptr<Socket>)> wrap;
  };

  Server(Loop& loop, Fd listening, Service& service, Options options);
  ~Server();

  // Whether every request has been answered, and the answer has gone to the kernel.
  bool idle() const { return busy_connections() == 0; }
  size_t busy_connections() const;

 private:
  void OnConnection(Fd fd);

  Loop& loop_;
  Service& service_;
  Options options_;
  uint64_t next_id_ = 0;
  std::unordered_map<uint64_t, std::unique_ptr<ServerConnection>> connections_;
  Acceptor acceptor_;
};

// Sends a whole response. Returns null, so that OnRequest can `return Reply(...)`.
std::unique_ptr<Receiver> Reply(Responder& responder, int status, std::string_view content_type,
                                std::string_view body, Headers headers = {});

// Reads the request's body and hands it to `on_body`, or a kExhausted error as soon as it is known to be
// over `limit`. Answers Expect: 100-continue. What `on_body` captures lives as long as the exchange.
std::unique_ptr<Receiver> ReadBody(const RequestHead& head, Responder& responder, size_t limit,
                                   std::function<void(Result<std::string>)> on_body);

// Sends 100 if the client waits for it.
void Continue(const RequestHead& head, Responder& responder);

// The token of `Authorization: Bearer TOKEN`, or nothing.
std::string_view BearerToken(const Headers& headers);

int StatusFor(Error::Kind kind);

}  // namespace nimbus::http
