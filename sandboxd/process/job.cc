#include "sandboxd/process/job.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <csignal>

#include "common/io/files.h"
#include "proto/reader/units.h"

namespace nimbus::sandboxd {
namespace {

using daemon::Channel;

// For stdin, stdout and stderr. Those of ours that do not apply are empty.
struct Ends {
  std::array<Fd, 3> ours;
  std::array<Fd, 3> theirs;
};

Result<Ends> OpenTerminal(daemon::TerminalSize size) {
  const winsize window = {.ws_row = size.rows, .ws_col = size.columns};
  int ours = -1;
  int theirs = -1;
  if (openpty(&ours, &theirs, nullptr, nullptr, &window) != 0) return FailErrno("cannot open a terminal");
  if (termios modes{}; tcgetattr(theirs, &modes) == 0) {
    modes.c_iflag |= IUTF8;
    tcsetattr(theirs, TCSANOW, &modes);
  }
  Ends ends{{Fd(dup(ours)), Fd(ours), Fd()}, {Fd(theirs), Fd(dup(theirs)), Fd(dup(theirs))}};
  if (!ends.ours[0] || !ends.theirs[2]) return FailErrno("cannot open a terminal");
  return ends;
}

// A service has one pipe for both outputs, so that its log has them in the order they were written.
Result<Ends> OpenPipes(bool open_stdin, bool one_output) {
  Ends ends;
  if (open_stdin) {
    TRY_ASSIGN(Pipe pipe, MakePipe());
    ends.ours[0] = std::move(pipe.write);
    ends.theirs[0] = std::move(pipe.read);
  } else {
    TRY_ASSIGN(ends.theirs[0], OpenFile("/dev/null", O_RDONLY));
  }
  for (int fd = 1; fd <= (one_output ? 1 : 2); ++fd) {
    TRY_ASSIGN(Pipe pipe, MakePipe());
    ends.ours[fd] = std::move(pipe.read);
    ends.theirs[fd] = std::move(pipe.write);
  }
  return ends;
}

}  // namespace

Job::Job(Loop& loop, Options options)
    : options_(std::move(options)), deadline_(loop, [this] {
        Stop({daemon::Exit::Reason::kTimeout,
              "was killed at its time limit of " + FormatDuration(options_.timeout), SIGKILL});
      }) {}

Job::~Job() {
  if (tree_) tree_->Signal(SIGKILL);
}

Result<std::unique_ptr<Job>> Job::Start(Loop& loop, Monitor& monitor, const Program& program,
                                        Options options) {
  const bool terminal = options.terminal.has_value();
  Ends ends;
  if (!options.streams) {
    TRY_ASSIGN(
        ends, terminal ? OpenTerminal(*options.terminal) : OpenPipes(options.open_stdin, options.is_service));
  }
  // Only their owner can open them again, as /dev/stdout.
  for (int fd = 0; fd < 3; ++fd) {
    if (ends.ours[fd]) std::ignore = fchown(ends.theirs[fd].get(), program.user.uid, -1);
  }
  const StandardStreams streams = options.streams.value_or(StandardStreams{
      {ends.theirs[0].get(), ends.theirs[1].get(), ends.theirs[ends.theirs[2] ? 2 : 1].get()}, terminal});

  std::unique_ptr<Job> job(new Job(loop, std::move(options)));
  Job* const self = job.get();
  TRY_ASSIGN(job->tree_, ProcessTree::Start(loop, program, streams, [self] { self->OnTreeChange(); }));
  job->watch_.emplace(monitor, *job->tree_, job->options_.name, job->options_.is_service);
  if (ends.ours[0]) job->input_.emplace(loop, std::move(ends.ours[0]));
  for (int fd = 1; fd < 3; ++fd) {
    if (!ends.ours[fd]) continue;
    const Channel channel = terminal ? Channel::kTerminal : fd == 1 ? Channel::kStdout : Channel::kStderr;
    job->outputs_.emplace_back(loop, std::move(ends.ours[fd]), channel, job->log(),
                               [self] { self->Changed(); });
  }
  if (job->options_.timeout > Duration::zero()) job->deadline_.Start(job->options_.timeout);
  return job;
}

bool Job::complete() const {
  return exit_ &&
         std::all_of(outputs_.begin(), outputs_.end(), [](const OutputPipe& pipe) { return pipe.drained(); });
}

void Job::CloseInput() {
  if (!input_) return;
  if (options_.terminal) {
    std::ignore = input_->Write("\x04");  // Ctrl-D: a terminal has no other end of input.
  } else {
    input_->CloseWhenWritten();
  }
}

Result<> Job::Resize(daemon::TerminalSize size) {
  if (!options_.terminal) return Fail(Error::kInvalid, "cannot resize process {}: it has no terminal", pid());
  const winsize window = {.ws_row = size.rows, .ws_col = size.columns};
  if (ioctl(outputs_.front().fd(), TIOCSWINSZ, &window) != 0) return FailErrno("cannot resize the terminal");
  return {};
}

void Job::Stop(StopCause cause) {
  tree_->Signal(cause.signal);
  if (!cause_ || cause_->signal != SIGKILL) cause_ = std::move(cause);
}

void Job::OnTreeChange() {
  if (tree_->death() && !error() && !exit_) {
    exit_ = watch_->Explain(cause_);
    deadline_.Stop();
    if (input_) input_->Close();
    for (OutputPipe& pipe : outputs_) pipe.MarkEnd();
  }
  if (gone()) watch_.reset();
  Changed();
}

void Job::Changed() {
  log().written().Notify();
  options_.on_change();
}

}  // namespace nimbus::sandboxd
