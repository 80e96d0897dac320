// sandboxd's ends of a process's standard streams.
#pragma once

#include <functional>

#include "common/io/buffer.h"
#include "common/io/fd.h"
#include "common/io/loop.h"
#include "sandboxd/process/output_log.h"

namespace nimbus::sandboxd {

// Copies from a pipe or terminal into a log, as fast as the log's readers allow.
class OutputPipe {
 public:
  OutputPipe(Loop& loop, Fd fd, daemon::Channel channel, OutputLog& log, std::function<void()> on_drained);

  int fd() const { return fd_.get(); }

  // The main process has died. Its descendants may hold the pipe open for ever, so its output is complete
  // once what is in the pipe now has been read. Reading goes on after that, or they would block.
  void MarkEnd();
  bool drained() const { return !fd_ || owed_ == 0U; }

 private:
  void Read();

  Fd fd_;
  daemon::Channel channel_;
  OutputLog& log_;
  std::function<void()> on_drained_;
  std::optional<size_t> owed_;
  bool held_back_ = false;
  FdWatch watch_;
  Subscription released_;
};

// Queues bytes for a pipe or terminal.
class InputPipe {
 public:
  static constexpr size_t kMaxQueuedBytes = 8 * 1024 * 1024;

  InputPipe(Loop& loop, Fd fd);

  // Returns the value that taken() has once the process has been given these bytes.
  Result<uint64_t> Write(std::string_view bytes);
  uint64_t taken() const { return taken_; }

  // The first lets the process have what is queued.
  void CloseWhenWritten();
  void Close();
  bool closed() const { return !fd_; }

  const Notifier& progressed() const { return progressed_; }

 private:
  void Flush();

  Fd fd_;
  FdWatch watch_;
  Buffer queue_;
  uint64_t taken_ = 0;
  bool closing_ = false;
  Notifier progressed_;
};

}  // namespace nimbus::sandboxd
