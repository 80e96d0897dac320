#include "controlplane/providers/local/scope.h"

#include <fcntl.h>

#include "common/io/files.h"

namespace nimbus::local {

CommandLine ScopeLauncher(const std::string& id) {
  // From another PID namespace, systemd would take our process id for somebody else's.
  if (!Exists("/run/systemd/system") || ReadFile("/proc/1/comm", 4096) != "systemd\n") return {};
  return {"systemd-run",
          "--scope",
          "--quiet",
          "--collect",
          "--slice=nimbus.slice",
          "--unit=nimbus-" + id,
          "--description=Nimbus sandbox " + id,
          "--property=Delegate=yes",
          "--property=TasksMax=infinity",
          "--"};
}

Result<> MakeRoomInScope(const std::string& id) {
  const std::string scope = fmt::format("/sys/fs/cgroup/nimbus.slice/nimbus-{}.scope", id);
  if (!Exists(scope)) return {};
  TRY(MakeDirectories(scope + "/keeper", 0755));
  TRY_ASSIGN(const Fd members, OpenFile(scope + "/keeper/cgroup.procs", O_WRONLY));
  return Within("cannot move into " + scope, WriteAll(members.get(), "0"));
}

}  // namespace nimbus::local
