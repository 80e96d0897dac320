#include "controlplane/providers/local/network.h"

#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <cstring>

#include "common/base/address.h"
#include "common/io/files.h"
#include "controlplane/providers/local/layout.h"

namespace nimbus::local {
namespace {

sockaddr ToSockaddr(std::string_view address) {
  const sockaddr_in typed{.sin_family = AF_INET, .sin_addr = {htonl(IpAddress::Parse(address)->v4())}};
  sockaddr plain{};
  std::memcpy(&plain, &typed, sizeof typed);
  return plain;
}

// Without an address and a default route, clients give up before any rule sees a packet.
Result<> RouteToLoopback() {
  const Fd control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq address{};
  std::strcpy(address.ifr_name, "lo:0");
  ifreq mask = address;
  address.ifr_addr = ToSockaddr(kSandboxAddress);
  mask.ifr_netmask = ToSockaddr("255.255.255.255");
  std::string device = "lo:0";
  rtentry route{.rt_dst = ToSockaddr("0.0.0.0"),
                .rt_genmask = ToSockaddr("0.0.0.0"),
                .rt_flags = RTF_UP,
                .rt_dev = device.data()};
  if (ioctl(control.get(), SIOCSIFADDR, &address) != 0 || ioctl(control.get(), SIOCSIFNETMASK, &mask) != 0 ||
      ioctl(control.get(), SIOCADDRT, &route) != 0) {
    return FailErrno("cannot route the sandbox's traffic");
  }
  return {};
}

Result<CaptureSockets> CaptureHere() {
  TRY(RouteToLoopback());
  TRY(LoadCaptureRules());
  return OpenCaptureSockets();
}

}  // namespace

Result<CaptureSockets> CaptureNetwork(pid_t pid) {
  TRY_ASSIGN(const Fd host, OpenFile("/proc/self/ns/net", O_RDONLY));
  TRY_ASSIGN(const Fd sandbox, OpenFile(fmt::format("/proc/{}/ns/net", pid), O_RDONLY));
  if (setns(sandbox.get(), CLONE_NEWNET) != 0) return FailErrno("cannot enter the sandbox's network");
  Result<CaptureSockets> sockets = CaptureHere();
  if (setns(host.get(), CLONE_NEWNET) != 0) return FailErrno("cannot leave the sandbox's network");
  return sockets;
}

}  // namespace nimbus::local
