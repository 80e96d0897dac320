#include "common/io/wire.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <climits>

#include "common/io/socket.h"

namespace nimbus {
namespace {

Failure Broken(std::string_view what, int number) {
  return Fail(Error::kUnavailable, "{}", SystemError(what, number).message);
}

Failure TooLate() { return Fail(Error::kTimeout, "cannot connect in time"); }

bool WouldBlock(int reason) { return reason == SSL_ERROR_WANT_READ || reason == SSL_ERROR_WANT_WRITE; }

}  // namespace

Result<Wire> Wire::Connect(const SocketAddress& address, SSL_CTX* tls, const std::string& host,
                           const Deadline& deadline, int cancel_fd) {
  Result<Fd> fd = StartConnecting(address);
  if (!fd) return Fail(Error::kUnavailable, "{}", fd.error().message);
  Wire wire;
  wire.fd_ = std::move(*fd);
  TRY(wire.AwaitConnection(deadline, cancel_fd));
  if (tls == nullptr) return wire;

  wire.ssl_.reset(SSL_new(tls));
  SSL* const ssl = wire.ssl_.get();
  if (ssl == nullptr || SSL_set_fd(ssl, wire.fd_.get()) != 1 || !ExpectHost(ssl, host))
    return Failure(OpensslError("cannot set up TLS"));
  SSL_set_mode(ssl, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  // Many peers close without a word. HTTP's own framing shows whether a message was cut short.
  SSL_set_options(ssl, SSL_OP_IGNORE_UNEXPECTED_EOF);
  TRY(wire.ShakeHands(deadline, cancel_fd));
  return wire;
}

Result<> Wire::AwaitConnection(const Deadline& deadline, int cancel_fd) const {
  while (!Has(POLLOUT)) {
    if (deadline.passed()) return TooLate();
    TRY(Poll(POLLOUT, deadline.left(), cancel_fd));
  }
  int number = 0;
  socklen_t size = sizeof number;
  getsockopt(fd_.get(), SOL_SOCKET, SO_ERROR, &number, &size);
  if (number != 0) return Broken("cannot connect", number);
  return {};
}

Result<> Wire::ShakeHands(const Deadline& deadline, int cancel_fd) const {
  while (!deadline.passed()) {
    const int reason = SSL_get_error(ssl_.get(), SSL_do_handshake(ssl_.get()));
    if (reason == SSL_ERROR_NONE) return {};
    if (reason == SSL_ERROR_SSL) return Failure(HandshakeError(ssl_.get()));
    if (!WouldBlock(reason))
      return Fail(Error::kUnavailable, "the connection closed during the TLS handshake");
    TRY(Poll(reason == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, deadline.left(), cancel_fd));
  }
  return TooLate();
}

Result<size_t> Wire::Send(std::string_view data) {
  if (!ssl_) {
    const ssize_t count = send(fd_.get(), data.data(), data.size(), MSG_NOSIGNAL);
    if (count >= 0) return count;
    if (errno == EAGAIN) return 0;
    return Broken("cannot write to the connection", errno);
  }
  size_t count = 0;
  const int reason = SSL_get_error(ssl_.get(), SSL_write_ex(ssl_.get(), data.data(), data.size(), &count));
  if (reason == SSL_ERROR_NONE || WouldBlock(reason)) return count;
  ERR_clear_error();
  return Fail(Error::kUnavailable, "cannot write to the TLS connection");
}

Result<std::optional<std::string_view>> Wire::Receive(std::span<char> space) {
  if (!ssl_) {
    const ssize_t count = recv(fd_.get(), space.data(), space.size(), 0);
    if (count >= 0) return std::string_view(space.data(), count);
    if (errno == EAGAIN) return std::nullopt;
    return Broken("cannot read from the connection", errno);
  }
  size_t count = 0;
  const int reason = SSL_get_error(ssl_.get(), SSL_read_ex(ssl_.get(), space.data(), space.size(), &count));
  if (reason == SSL_ERROR_NONE || reason == SSL_ERROR_ZERO_RETURN)
    return std::string_view(space.data(), count);
  if (WouldBlock(reason)) return std::nullopt;
  if (reason == SSL_ERROR_SYSCALL) return Broken("cannot read from the connection", errno);
  return Fail(Error::kUnavailable, "{}", OpensslError("cannot read from the TLS connection").message);
}

Result<> Wire::Await(bool sending, Duration limit, int cancel_fd) const {
  if (ssl_ && SSL_pending(ssl_.get()) > 0) limit = {};
  return Poll(sending ? POLLIN | POLLOUT : POLLIN, limit, cancel_fd);
}

bool Wire::quiet() const { return !Has(POLLIN); }

Result<> Wire::Poll(short events, Duration limit, int cancel_fd) const {
  pollfd watched[] = {{.fd = fd_.get(), .events = events}, {.fd = cancel_fd, .events = POLLIN}};
  poll(watched, std::size(watched), static_cast<int>(std::min<int64_t>(limit.count(), INT_MAX)));
  if (watched[1].revents != 0) return Fail(Error::kInternal, "it was interrupted");
  return {};
}

bool Wire::Has(short events) const {
  pollfd watched{.fd = fd_.get(), .events = events};
  return poll(&watched, 1, 0) > 0;
}

}  // namespace nimbus
