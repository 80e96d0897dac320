#include "sandboxd/system/loopback.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "common/io/socket.h"

namespace nimbus::sandboxd {
namespace {

// On loopback the kernel answers within the call. Only a listener whose queue is full makes it wait.
constexpr timeval kPatience = {.tv_sec = 0, .tv_usec = 50'000};

template <typename Address>
Result<Fd> Dial(int family, const Address& address, uint16_t port) {
  Fd fd(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd) return FailErrno("cannot connect to port {}", port);
  setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &kPatience, sizeof kPatience);
  if (connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    if (errno == EINPROGRESS)
      return Fail(Error::kTimeout, "the server on port {} accepts no connections", port);
  } else if (LocalAddress(fd.get()).value_or(IpPort()).port != port) {  // TCP can connect to itself.
    return fd;
  }
  return Fail(Error::kUnavailable, "nothing listens on port {}", port);
}

}  // namespace

Result<Fd> DialLoopback(uint16_t port) {
  const sockaddr_in v4 = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = in6addr_loopback};
  Result<Fd> first = Dial(AF_INET, v4, port);
  if (first || first.error().kind != Error::kUnavailable) return first;
  Result<Fd> second = Dial(AF_INET6, v6, port);
  return second ? std::move(second) : std::move(first);
}

}  // namespace nimbus::sandboxd
