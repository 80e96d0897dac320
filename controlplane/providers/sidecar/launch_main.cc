// nimbus-launch PROGRAM ARGUMENT...
//
// The entry point of a workload's container. It is linked statically, so nothing of the user's image runs
// before it. It starts sandboxd without the image's variables, under a filter for what a runtime's default
// profile may allow though it leads past the network namespace: AF_VSOCK above all. A pod cannot bring a
// profile of its own.
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <iterator>

namespace {

#if defined(__x86_64__)
constexpr unsigned kArchitecture = AUDIT_ARCH_X86_64;
#elif defined(__aarch64__)
constexpr unsigned kArchitecture = AUDIT_ARCH_AARCH64;
#endif
constexpr unsigned kFirstX32Call = 0x40000000;

constexpr sock_filter kAllow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
constexpr sock_filter kRefuse = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS);
constexpr sock_filter Load(unsigned offset) { return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset); }
// Each applies the next statement or skips it.
constexpr sock_filter If(unsigned value) { return BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1); }
constexpr sock_filter Unless(unsigned value) { return BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0); }
constexpr sock_filter IfAtLeast(unsigned value) { return BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, value, 0, 1); }

}  // namespace

int main(int argc, char** argv) {
  // 32-bit calls and io_uring are other ways to make a socket.
  // clang-format off
  sock_filter filter[] = {
      Load(offsetof(seccomp_data, arch)),
      Unless(kArchitecture), kRefuse,
      Load(offsetof(seccomp_data, nr)),
      IfAtLeast(kFirstX32Call), kRefuse,
      If(SYS_io_uring_setup), kRefuse,
      Unless(SYS_socket), kAllow,
      Load(offsetof(seccomp_data, args)),
      If(AF_UNIX), kAllow,
      If(AF_INET), kAllow,
      If(AF_INET6), kAllow,
      If(AF_NETLINK), kAllow,
      kRefuse};
  // clang-format on
  const sock_fprog program{static_cast<unsigned short>(std::size(filter)), filter};
  char* no_variables[] = {nullptr};
  errno = EINVAL;
  if (argc > 1 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0)
    execve(argv[1], argv + 1, no_variables);
  perror("cannot launch sandboxd");
  return 1;
}
