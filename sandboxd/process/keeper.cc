#include "sandboxd/process/keeper.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <climits>
#include <csignal>

#include "common/base/text.h"
#include "common/io/files.h"
#include "sandboxd/system/process_table.h"

// sandboxd has one thread, so its forks may allocate and call whatever they like. They are made with _Fork:
// fork would run libuv's handler, which closes descriptors by numbers that a keeper has used again.
namespace nimbus::sandboxd {
namespace {

using Type = KeeperReport::Type;
static_assert(sizeof(KeeperReport) <= PIPE_BUF);

constexpr int kReportFd = 3;

// Short of memory, the kernel kills the workload's processes first. It can strike again before the last
// victim's memory is free, and must then find a keeper before it finds sandboxd.
constexpr std::string_view kWorkloadOomScore = "1000";
constexpr std::string_view kKeeperOomScore = "200";

void SetOomScore(std::string_view score) {
  if (const Result<Fd> file = OpenFile("/proc/self/oom_score_adj", O_WRONLY))
    std::ignore = WriteAll(file->get(), score);
}

void Send(Type type, int value, std::string_view text = "", uint64_t peak_memory_bytes = 0) {
  KeeperReport report{type, value, peak_memory_bytes};
  text.copy(report.text.data(), report.text.size() - 1);
  // If sandboxd has stopped listening, there is nobody to tell.
  std::ignore = write(kReportFd, &report, sizeof report);
}

Failure CannotFork() {
  if (errno != EAGAIN) return FailErrno("cannot start a process");
  return Fail(Error::kExhausted,
              "cannot start a process: the sandbox is at its pids limit; kill a command first");
}

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// The C library's own call passes over the two signals that it uses itself, which can be inherited as
// ignored.
void RestoreDefaultAction(int number) {
  constexpr std::array<uint64_t, 4> kDefault{};
  syscall(SYS_rt_sigaction, number, kDefault.data(), nullptr, sizeof(uint64_t));
}

Result<> Enter(const Program& program, bool terminal) {
  setsid();
  if (terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) != 0) return FailErrno("cannot take the terminal");
  SetOomScore(kWorkloadOomScore);
  const User& user = program.user;
  if (setgroups(user.groups.size(), user.groups.data()) != 0 || setgid(user.gid) != 0 ||
      setuid(user.uid) != 0) {
    return FailErrno("cannot become the user {}", Quoted(user.name));
  }
  if (chdir(program.working_dir.c_str()) != 0) {
    const Failure failure = FailErrno("cannot enter the working directory {}", Quoted(program.working_dir));
    return Fail(Error::kInvalid, "{}", failure.value().message);
  }
  for (int number = 1; number < NSIG; ++number) {
    if (number != SIGPIPE || !program.function) RestoreDefaultAction(number);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  return {};
}

// The kernel says "no such file" also of a program that is there, when what should run it is not.
std::string WhyNotFound(const std::string& name) {
  if (name == "sudo") return "No such file or directory; the namespace needs `sudo: true`";
  const Result<Fd> file = OpenFile(name, O_RDONLY | O_NONBLOCK);
  if (!file || name.find('/') == std::string::npos) {
    return name.find(' ') == std::string::npos
               ? "No such file or directory"
               : "No such file or directory; no shell reads it, so give each argument apart";
  }
  std::string start(128, '\0');
  start.resize(std::max<ssize_t>(read(file->get(), start.data(), start.size()), 0));
  const std::string_view line = Cut(start, '\n').first;
  if (!line.starts_with("#!")) return "its loader is missing; it was built for another image";
  const std::string_view interpreter =
      Cut(line.substr(std::min(line.size(), line.find_first_not_of(" \t", 2))), ' ').first;
  if (interpreter.ends_with('\r')) return "it has Windows line ends; save it with LF alone";
  return fmt::format("its interpreter {} is missing", Quoted(interpreter));
}

// The keeper learns that the program has begun when `pending` closes.
Result<> Run(const Program& program, bool terminal, Fd& pending) {
  TRY(Enter(program, terminal));
  if (program.function) {
    pending.Reset();
    return program.function();
  }
  const std::vector<char*> arguments = Pointers(program.arguments);
  std::vector<char*> variables = Pointers(program.variables);
  environ = variables.data();  // execvp searches this PATH.
  execvp(arguments[0], arguments.data());
  if (errno == ENOENT) {
    return Fail(Error::kNotFound, "cannot run {}: {}", Quoted(program.arguments[0]),
                WhyNotFound(program.arguments[0]));
  }
  if (errno == E2BIG) {
    return Fail(Error::kInvalid,
                "cannot run {}: its arguments or variables are too long (128 KiB each at most); put the text "
                "in a file",
                Quoted(program.arguments[0]));
  }
  return FailErrno("cannot run {}", Quoted(program.arguments[0]));
}

Result<int> StartProgram(const Program& program, bool terminal) {
  TRY_ASSIGN(Pipe begun, MakePipe());
  const int pid = _Fork();
  if (pid < 0) return CannotFork();
  if (pid == 0) {
    const Result<> outcome = Run(program, terminal, begun.write);
    if (!outcome) Send(Type::kFailed, outcome.error().kind, outcome.error().message);
    _exit(outcome ? 0 : 127);
  }
  begun.write.Reset();
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(fd);
  char nothing = 0;
  std::ignore = read(begun.read.get(), &nothing, 1);
  return pid;
}

void ReapAll(int main_pid) {
  siginfo_t child{};
  while (waitid(P_ALL, 0, &child, WEXITED | WNOWAIT) == 0) {
    // Only until it is reaped does /proc tell what the process had become.
    const bool killed = child.si_pid == main_pid && child.si_code == CLD_KILLED && child.si_status == SIGKILL;
    const std::string name = killed ? ReadProcess(main_pid).value_or(ProcessInfo()).name : "";
    int status = 0;
    rusage usage{};
    if (wait4(child.si_pid, &status, 0, &usage) != main_pid) continue;
    Send(Type::kEnded, status, name, static_cast<uint64_t>(usage.ru_maxrss) * 1024);
    main_pid = 0;
  }
}

[[noreturn]] void Keep(const Program& program, const StandardStreams& streams, int report_fd) {
  for (int fd = 0; fd < 3; ++fd) dup2(streams.fds[fd], fd);
  dup2(report_fd, kReportFd);
  fcntl(kReportFd, F_SETFD, FD_CLOEXEC);
  closefrom(kReportFd + 1);
  prctl(PR_SET_NAME, "sandboxd-keeper");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  SetOomScore(kKeeperOomScore);
  if (const Result<int> pid = StartProgram(program, streams.terminal)) {
    Send(Type::kStarted, *pid);
    ReapAll(*pid);
  } else {
    Send(Type::kFailed, pid.error().kind, pid.error().message);
  }
  Send(Type::kEmpty, 0);
  _exit(0);
}

}  // namespace

Result<int> StartKeeper(const Program& program, const StandardStreams& streams, int report_fd) {
  // The keeper never unblocks them: it runs none of sandboxd's handlers, and only SIGKILL ends it.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  Result<int> pid = _Fork();
  if (*pid == 0) Keep(program, streams, report_fd);
  if (*pid < 0) pid = CannotFork();
  sigprocmask(SIG_SETMASK, &before, nullptr);
  return pid;
}

}  // namespace nimbus::sandboxd
