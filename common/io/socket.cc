#include "common/io/socket.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstring>

#include "common/base/text.h"
#include "common/io/files.h"

namespace nimbus {
namespace {

constexpr size_t kReadSize = 256 * 1024;

// An address as the kernel takes it.
struct NativeAddress {
  sockaddr_storage storage{};
  socklen_t size = 0;
  Fd folder;  // A long Unix path is reached through this.

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
};

Result<NativeAddress> ToNative(const SocketAddress& address) {
  NativeAddress native;
  const auto store = [&](const auto& value) {
    std::memcpy(&native.storage, &value, sizeof value);
    native.size = sizeof value;
  };
  if (const auto* inet = std::get_if<IpPort>(&address)) {
    sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(inet->port)};
    std::memcpy(&v6.sin6_addr, inet->ip.bytes().data(), sizeof v6.sin6_addr);
    if (inet->ip.is_v4()) {
      store(sockaddr_in{AF_INET, htons(inet->port), {htonl(inet->ip.v4())}});
    } else {
      store(v6);
    }
    return native;
  }
  sockaddr_un local{.sun_family = AF_UNIX};
  std::string path = std::get<UnixPath>(address).path;
  if (const size_t slash = path.rfind('/');
      path.size() >= sizeof local.sun_path && slash != std::string::npos) {
    TRY_ASSIGN(native.folder, OpenFile(path.substr(0, slash + 1), O_PATH | O_DIRECTORY));
    path = fmt::format("/proc/self/fd/{}{}", native.folder.get(), path.substr(slash));
  }
  if (path.size() >= sizeof local.sun_path) return Fail(Error::kInvalid, "the socket's name is too long");
  path.copy(local.sun_path, path.size());
  store(local);
  return native;
}

void SetOption(int fd, int level, int name, int value) { setsockopt(fd, level, name, &value, sizeof value); }

// Accepted sockets inherit these. Keep-alives find a peer that vanished, as no stream has a time limit.
void TuneTcp(int fd) {
  SetOption(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  SetOption(fd, IPPROTO_TCP, TCP_KEEPIDLE, 60);
  SetOption(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

Result<Fd> Bind(const SocketAddress& address, int type) {
  TRY_ASSIGN(const NativeAddress native, ToNative(address));
  Fd fd(socket(native.storage.ss_family, type | SOCK_CLOEXEC, 0));
  if (type == SOCK_STREAM) SetOption(fd.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (!fd || bind(fd.get(), native.get(), native.size) != 0 ||
      (type == SOCK_STREAM && listen(fd.get(), SOMAXCONN) != 0)) {
    return FailErrno("cannot listen on {}", ToString(address));
  }
  return fd;
}

Error NetworkError(std::string_view what, int number) {
  return {SystemError(what, number).message, number == ETIMEDOUT ? Error::kTimeout : Error::kUnavailable};
}

}  // namespace

Result<Fd> StartConnecting(const SocketAddress& address, uint32_t mark) {
  TRY_ASSIGN(const NativeAddress native, ToNative(address));
  Fd fd(socket(native.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (fd && native.storage.ss_family != AF_UNIX) TuneTcp(fd.get());
  if (fd && mark != 0 && !SetMark(fd.get(), mark)) return FailErrno("cannot mark the connection");
  if (!fd || (connect(fd.get(), native.get(), native.size) != 0 && errno != EINPROGRESS)) {
    return FailErrno("cannot connect");
  }
  return fd;
}

Socket::Socket(Loop& loop, Fd connected)
    : fd_(std::move(connected)),
      watch_(loop, fd_.get(), [this](bool readable, bool writable) { OnReady(readable, writable); }),
      advance_(loop, [this] { Advance(); }) {
  advance_.Schedule();
}

std::unique_ptr<Socket> Socket::Connect(Loop& loop, const SocketAddress& address, uint32_t mark) {
  Result<Fd> fd = StartConnecting(address, mark);
  auto socket = std::make_unique<Socket>(loop, fd ? std::move(*fd) : Fd());
  socket->connecting_ = true;
  if (!fd) socket->failure_ = Error{fd.error().message, Error::kUnavailable};
  return socket;
}

void Socket::Write(std::string_view data) {
  if (!fd_ || write_errno_ != 0 || shutdown_due_ || shut_down_) return;
  out_.Append(data);
  advance_.Schedule();
}

void Socket::Pause(bool paused) {
  paused_ = paused;
  if (paused || (reading_ && unread_.empty())) return;
  reading_ = true;
  advance_.Schedule();
}

void Socket::Unread(std::string_view data) {
  unread_.insert(0, data);
  advance_.Schedule();
}

void Socket::Shutdown() {
  shutdown_due_ = true;
  advance_.Schedule();
}

void Socket::Close() {
  watch_.Close();
  fd_.Reset();
  advance_.Cancel();
  out_.Clear();
  failure_.reset();
}

void Socket::Reset() {
  const linger abort{.l_onoff = 1, .l_linger = 0};
  if (fd_) setsockopt(fd_.get(), SOL_SOCKET, SO_LINGER, &abort, sizeof abort);
  Close();
}

void Socket::Break(const Error& error) {
  Close();
  listener_->OnError(error);
}

void Socket::OnReady(bool readable, bool writable) {
  if (connecting_) {
    int number = 0;
    socklen_t size = sizeof number;
    getsockopt(fd_.get(), SOL_SOCKET, SO_ERROR, &number, &size);
    if (number != 0) return Break(NetworkError("cannot connect", number));
    connecting_ = false;
    advance_.Schedule();
    return listener_->OnOpen();
  }
  if (writable) {
    blocked_ = false;
    advance_.Schedule();
  }
  if (!readable || eof_) return;
  // After a failed write, what the peer had sent is read out: it often says why it hung up.
  if (unread_.empty() && (!paused_ || write_errno_ != 0)) return Read();
  reading_ = !paused_;
  advance_.Schedule();
}

void Socket::Read() {
  thread_local const std::unique_ptr<char[]> space(new char[kReadSize]);
  const ssize_t count = recv(fd_.get(), space.get(), kReadSize, 0);
  if (count > 0) return listener_->OnData({space.get(), static_cast<size_t>(count)});
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (count < 0) return Break(NetworkError("cannot read", errno));
  // The failed write took the socket's error, so a reset now reads like a clean end.
  if (write_errno_ == ECONNRESET) return Break(NetworkError("cannot write", write_errno_));
  eof_ = true;
  advance_.Schedule();
  listener_->OnEof();
}

void Socket::Advance() {
  if (failure_) return Break(Error(*failure_));
  if (fd_ && !unread_.empty() && (!paused_ || write_errno_ != 0))
    listener_->OnData(std::exchange(unread_, {}));
  if (fd_ && !connecting_ && !blocked_ && write_errno_ == 0) Flush();
  if (fd_ && write_errno_ != 0 && eof_) return Break(NetworkError("cannot write", write_errno_));
  Watch();
}

void Socket::Flush() {
  if (out_.empty() && !shutdown_due_) return;
  while (!out_.empty()) {
    iovec parts[64];
    msghdr message{.msg_iov = parts, .msg_iovlen = out_.Gather(parts)};
    const ssize_t count = message.msg_iovlen == 1
                              ? send(fd_.get(), parts[0].iov_base, parts[0].iov_len, MSG_NOSIGNAL)
                              : sendmsg(fd_.get(), &message, MSG_NOSIGNAL);
    if (count >= 0) {
      out_.Consume(count);
    } else if (errno == EAGAIN || errno == EINTR) {
      blocked_ = true;
      return;
    } else {
      write_errno_ = errno;
      return out_.Clear();
    }
  }
  if (std::exchange(shutdown_due_, false)) {
    shut_down_ = true;
    shutdown(fd_.get(), SHUT_WR);
  }
  listener_->OnDrain();
}

void Socket::Watch() {
  watch_.Want(!connecting_ && !eof_ && (reading_ || write_errno_ != 0), connecting_ || blocked_);
}

Result<Fd> Listen(const SocketAddress& address) {
  struct stat existing {};
  const auto* local = std::get_if<UnixPath>(&address);
  if (local != nullptr && lstat(local->path.c_str(), &existing) == 0 && S_ISSOCK(existing.st_mode)) {
    unlink(local->path.c_str());
  }
  return Bind(address, SOCK_STREAM);
}

Result<Fd> BindUdp(const IpPort& address) { return Bind(address, SOCK_DGRAM); }

std::optional<IpPort> LocalAddress(int fd) {
  NativeAddress native{.size = sizeof native.storage};
  if (getsockname(fd, reinterpret_cast<sockaddr*>(&native.storage), &native.size) != 0) return std::nullopt;
  return IpPort::FromSockaddr(native.get());
}

bool SetMark(int fd, uint32_t mark) { return setsockopt(fd, SOL_SOCKET, SO_MARK, &mark, sizeof mark) == 0; }

Result<IpPort> Resolve(const std::string& host, uint16_t port) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found); error != 0) {
    return Fail(Error::kUnavailable, "cannot resolve {}: {}", Quoted(host), gai_strerror(error));
  }
  const addrinfo* chosen = found;
  while (chosen->ai_family != AF_INET && chosen->ai_next != nullptr) chosen = chosen->ai_next;
  const IpPort address = IpPort::FromSockaddr(chosen->ai_addr).value_or(IpPort());
  freeaddrinfo(found);
  return address;
}

Acceptor::Acceptor(Loop& loop, Fd listening, std::function<void(Fd)> on_connection)
    : fd_(std::move(listening)),
      spare_(fcntl(fd_.get(), F_DUPFD_CLOEXEC, 0)),
      on_connection_(std::move(on_connection)),
      watch_(loop, fd_.get(), [this](bool, bool) { Accept(); }) {
  if (LocalAddress(fd_.get())) TuneTcp(fd_.get());
  watch_.Want(true, false);
}

// One at a time: a failed accept costs more than the loop's next look.
void Acceptor::Accept() {
  Fd connection(accept4(fd_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (connection) return on_connection_(std::move(connection));
  if (errno != EMFILE && errno != ENFILE) return;
  // Left in the queue, the connection would wake the loop for ever.
  spare_.Reset();
  Fd(accept4(fd_.get(), nullptr, nullptr, SOCK_CLOEXEC)).Reset();
  spare_.Reset(fcntl(fd_.get(), F_DUPFD_CLOEXEC, 0));
}

}  // namespace nimbus
