#include "sandboxd/process/pipes.h"

#include <sys/ioctl.h>

#include <array>

#include "proto/reader/units.h"

namespace nimbus::sandboxd {
namespace {

// A terminal cannot tell how much it holds, but it is less than this.
constexpr size_t kTerminalBufferBytes = 128 * 1024;

}  // namespace

OutputPipe::OutputPipe(Loop& loop, Fd fd, daemon::Channel channel, OutputLog& log,
                       std::function<void()> on_drained)
    : fd_(std::move(fd)),
      channel_(channel),
      log_(log),
      on_drained_(std::move(on_drained)),
      watch_(loop, fd_.get(), [this](bool, bool) { Read(); }),
      released_(loop, log.released(), [this] {
        if (held_back_) Read();
      }) {
  watch_.Want(true, false);
}

void OutputPipe::MarkEnd() {
  if (!fd_) return;
  int waiting = 0;
  ioctl(fd_.get(), FIONREAD, &waiting);
  owed_ = channel_ == daemon::Channel::kTerminal ? kTerminalBufferBytes : waiting;
  if (!drained()) Read();
}

void OutputPipe::Read() {
  const bool was_drained = drained();
  do {
    const std::span<char> room = log_.Room();
    held_back_ = room.empty();
    watch_.Want(!held_back_, false);
    if (held_back_) break;
    const ssize_t size = read(fd_.get(), room.data(), room.size());
    if (size > 0) {
      log_.Commit(channel_, size);
      if (owed_) *owed_ -= std::min<size_t>(*owed_, size);
    } else if (size < 0 && errno == EAGAIN) {
      if (owed_) owed_ = 0;
    } else {  // A terminal ends with EIO.
      watch_.Close();
      fd_.Reset();
    }
  } while (owed_ && !drained());
  if (!was_drained && drained()) on_drained_();
}

InputPipe::InputPipe(Loop& loop, Fd fd)
    : fd_(std::move(fd)), watch_(loop, fd_.get(), [this](bool, bool) { Flush(); }) {}

Result<uint64_t> InputPipe::Write(std::string_view bytes) {
  if (closed() || closing_) return Fail(Error::kInvalid, "cannot send input: the process's stdin is closed");
  if (queue_.size() + bytes.size() > kMaxQueuedBytes) {
    return Fail(Error::kExhausted, "cannot send input: over {} would be waiting for the process to read it",
                FormatBytes(kMaxQueuedBytes));
  }
  queue_.Append(bytes);
  const uint64_t goal = taken_ + queue_.size();
  Flush();
  return goal;
}

void InputPipe::CloseWhenWritten() {
  closing_ = true;
  if (!closed()) Flush();
}

void InputPipe::Close() {
  watch_.Close();
  fd_.Reset();
  queue_.Clear();
  progressed_.Notify();
}

void InputPipe::Flush() {
  if (!queue_.empty()) {
    std::array<iovec, 8> parts{};
    const ssize_t size = writev(fd_.get(), parts.data(), static_cast<int>(queue_.Gather(parts)));
    if (size < 0 && errno != EAGAIN) return Close();
    if (size > 0) {
      queue_.Consume(size);
      taken_ += size;
      progressed_.Notify();
    }
  }
  if (queue_.empty() && closing_) return Close();
  watch_.Want(false, !queue_.empty());
}

}  // namespace nimbus::sandboxd
