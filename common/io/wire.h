// A connection for a thread that has no loop. It can move from one thread to another.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/base/address.h"
#include "common/io/fd.h"
#include "common/io/tls.h"

namespace nimbus {

// With TLS, the process must ignore SIGPIPE.
class Wire {
 public:
  // Blocks, until `deadline` or until `cancel_fd` is readable. Without `tls` the connection is plain.
  static Result<Wire> Connect(const SocketAddress& address, SSL_CTX* tls, const std::string& host,
                              const Deadline& deadline, int cancel_fd = -1);

  // How much of `data` it took, which may be nothing.
  Result<size_t> Send(std::string_view data);
  // Nothing if no bytes have come, and an empty piece at the end.
  Result<std::optional<std::string_view>> Receive(std::span<char> space);

  // Blocks for at most `limit`, until there is something to receive or, if `sending`, room to send.
  Result<> Await(bool sending, Duration limit, int cancel_fd) const;

  // Whether the peer has neither said anything nor closed.
  bool quiet() const;

 private:
  Result<> Poll(short events, Duration limit, int cancel_fd) const;
  bool Has(short events) const;
  Result<> AwaitConnection(const Deadline& deadline, int cancel_fd) const;
  Result<> ShakeHands(const Deadline& deadline, int cancel_fd) const;

  Fd fd_;
  Openssl<SSL> ssl_;
};

}  // namespace nimbus
