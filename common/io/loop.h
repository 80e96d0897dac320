// The event loop and the things that wait on it. Destroying any of them cancels it.
//
// Nothing may be destroyed inside its own callback: hand it to Loop::Retire instead.
// Only Loop::Post may be called from another thread.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "common/base/clock.h"

struct uv_loop_s;
struct uv_poll_s;
struct uv_signal_s;
struct uv_timer_s;

namespace nimbus {

class Task;

class Loop {
 public:
  Loop();
  Loop(const Loop&) = delete;
  ~Loop();

  // Runs until Stop. It can be run again afterwards.
  void Run();
  void Stop();
  bool stopping() const;

  // Monotonic time, as of the start of this turn.
  Duration now() const;

  // Destroys `object` at the end of this turn, once no callback is running.
  template <typename T>
  void Retire(std::unique_ptr<T> object) {
    if (object) retired_.emplace_back(object.release(), [](void* p) { delete static_cast<T*>(p); });
  }

  // Destroys what has been retired, now. For the destructor of something that retired objects refer to.
  void DestroyRetired();

  // Runs `work` on the loop's thread.
  void Post(std::function<void()> work);

  // `hook` runs at the end of every turn, just before the loop waits.
  void set_after_turn(std::function<void()> hook) { after_turn_ = std::move(hook); }

  uv_loop_s* raw() const;

 private:
  friend class Task;
  struct State;

  void EndTurn();

  std::unique_ptr<State> state_;
  std::function<void()> after_turn_;
  std::vector<Task*> tasks_;
  std::vector<std::unique_ptr<void, void (*)(void*)>> retired_;
};

// Work for the end of this turn, before the loop sleeps. It runs once however often it was scheduled.
class Task {
 public:
  Task(Loop& loop, std::function<void()> work) : loop_(loop), work_(std::move(work)) {}
  Task(const Task&) = delete;
  ~Task() { Cancel(); }

  void Schedule() {
    if (slot_ != kIdle) return;
    slot_ = loop_.tasks_.size();
    loop_.tasks_.push_back(this);
  }
  void Cancel() {
    if (slot_ != kIdle) loop_.tasks_[slot_] = nullptr;
    slot_ = kIdle;
  }

 private:
  friend class Loop;
  static constexpr size_t kIdle = -1;

  Loop& loop_;
  std::function<void()> work_;
  size_t slot_ = kIdle;
};

// Owns any libuv handle. libuv needs its memory until a later turn, so that is freed after the owner.
struct CloseHandle {
  void operator()(void* handle) const;
};
template <typename T>
using Handle = std::unique_ptr<T, CloseHandle>;

class Timer {
 public:
  Timer(Loop& loop, std::function<void()> on_time);
  Timer(const Timer&) = delete;

  // Fires once after `delay`, and then every `repeat` if that is not zero. Replaces an earlier Start.
  void Start(Duration delay, Duration repeat = {});
  void Stop();
  bool running() const;

 private:
  std::function<void()> on_time_;
  Handle<uv_timer_s> handle_;
};

// Reports that a socket, pipe or terminal is ready, and makes it non-blocking. An error or hang-up counts
// as ready: the next read or write tells which. Destroy or Close this before closing the descriptor.
class FdWatch {
 public:
  FdWatch(Loop& loop, int fd, std::function<void(bool readable, bool writable)> on_ready);
  FdWatch(const FdWatch&) = delete;

  // False for what the kernel cannot watch, such as a regular file or /dev/null. Those are always ready.
  bool watchable() const { return handle_ != nullptr; }

  void Want(bool readable, bool writable);

  // Ends the watch for good. Allowed inside the callback.
  void Close() { handle_.reset(); }

 private:
  void Arm();

  std::function<void(bool, bool)> on_ready_;
  Handle<uv_poll_s> handle_;
  int events_ = 0;
};

class SignalWatch {
 public:
  SignalWatch(Loop& loop, int signal, std::function<void()> on_signal);
  SignalWatch(const SignalWatch&) = delete;

 private:
  std::function<void()> on_signal_;
  Handle<uv_signal_s> handle_;
};

}  // namespace nimbus
