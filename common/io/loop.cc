#include "common/io/loop.h"

#include <uv.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <stdexcept>
#include <utility>

namespace nimbus {
namespace {

template <typename T>
Handle<T> NewHandle(void* owner) {
  auto* handle = static_cast<T*>(std::calloc(1, sizeof(T)));
  handle->data = owner;
  return Handle<T>(handle);
}

}  // namespace

void CloseHandle::operator()(void* handle) const {
  auto* base = static_cast<uv_handle_t*>(handle);
  if (base->loop == nullptr) return std::free(handle);  // Its init failed.
  uv_close(base, [](uv_handle_t* closed) { std::free(closed); });
}

struct Loop::State {
  uv_loop_t loop{};
  Handle<uv_prepare_t> end_of_turn;
  Handle<uv_async_t> wake;
  std::mutex mutex;
  std::vector<std::function<void()>> posted;
};

Loop::Loop() : state_(std::make_unique<State>()) {
  state_->end_of_turn = NewHandle<uv_prepare_t>(this);
  state_->wake = NewHandle<uv_async_t>(state_.get());
  const auto run_posted = [](uv_async_t* handle) {
    auto& state = *static_cast<State*>(handle->data);
    std::unique_lock lock(state.mutex);
    const auto posted = std::exchange(state.posted, {});
    lock.unlock();
    for (const auto& work : posted) work();
  };
  if (const int error = uv_loop_init(raw()); error != 0) {
    throw std::runtime_error(std::string("cannot start an event loop: ") + uv_strerror(error));
  }
  uv_async_init(raw(), state_->wake.get(), run_posted);
  uv_prepare_init(raw(), state_->end_of_turn.get());
  uv_prepare_start(state_->end_of_turn.get(),
                   [](uv_prepare_t* handle) { static_cast<Loop*>(handle->data)->EndTurn(); });
}

Loop::~Loop() {
  state_->posted.clear();
  DestroyRetired();
  state_->end_of_turn.reset();
  state_->wake.reset();
  raw()->stop_flag = 0;
  uv_run(raw(), UV_RUN_NOWAIT);  // Frees the closed handles.
  uv_loop_close(raw());
}

void Loop::Run() { uv_run(raw(), UV_RUN_DEFAULT); }
void Loop::Stop() { uv_stop(raw()); }
bool Loop::stopping() const { return raw()->stop_flag != 0; }
Duration Loop::now() const { return Duration(uv_now(raw())); }
uv_loop_s* Loop::raw() const { return &state_->loop; }

void Loop::Post(std::function<void()> work) {
  const std::lock_guard lock(state_->mutex);
  state_->posted.push_back(std::move(work));
  uv_async_send(state_->wake.get());
}

void Loop::DestroyRetired() {
  // A destructor may retire more.
  while (!retired_.empty()) {
    const auto object = std::move(retired_.back());
    retired_.pop_back();
  }
}

void Loop::EndTurn() {
  while (!tasks_.empty() || !retired_.empty()) {
    for (size_t i = 0; i < tasks_.size(); ++i) {
      if (Task* task = tasks_[i]) {
        task->Cancel();
        task->work_();
      }
    }
    tasks_.clear();
    DestroyRetired();
  }
  if (after_turn_) after_turn_();
}

Timer::Timer(Loop& loop, std::function<void()> on_time)
    : on_time_(std::move(on_time)), handle_(NewHandle<uv_timer_t>(this)) {
  uv_timer_init(loop.raw(), handle_.get());
}

void Timer::Start(Duration delay, Duration repeat) {
  const auto fire = [](uv_timer_t* handle) { static_cast<Timer*>(handle->data)->on_time_(); };
  uv_timer_start(handle_.get(), fire, std::max(delay, Duration()).count(), repeat.count());
}

void Timer::Stop() { uv_timer_stop(handle_.get()); }
bool Timer::running() const { return uv_is_active(reinterpret_cast<uv_handle_t*>(handle_.get())) != 0; }

FdWatch::FdWatch(Loop& loop, int fd, std::function<void(bool, bool)> on_ready)
    : on_ready_(std::move(on_ready)), handle_(NewHandle<uv_poll_t>(this)) {
  if (fd < 0 || uv_poll_init(loop.raw(), handle_.get(), fd) != 0) handle_.reset();
}

void FdWatch::Want(bool readable, bool writable) {
  const int events = (readable ? UV_READABLE : 0) | (writable ? UV_WRITABLE : 0);
  if (handle_ && std::exchange(events_, events) != events) Arm();
}

void FdWatch::Arm() {
  uv_poll_start(handle_.get(), events_, [](uv_poll_t* handle, int status, int events) {
    auto& self = *static_cast<FdWatch*>(handle->data);
    if (status < 0) {  // libuv has stopped the handle, and reports no events.
      events = self.events_;
      self.Arm();
    }
    self.on_ready_((events & UV_READABLE) != 0, (events & UV_WRITABLE) != 0);
  });
}

SignalWatch::SignalWatch(Loop& loop, int signal, std::function<void()> on_signal)
    : on_signal_(std::move(on_signal)), handle_(NewHandle<uv_signal_t>(this)) {
  uv_signal_init(loop.raw(), handle_.get());
  const auto fire = [](uv_signal_t* handle, int) { static_cast<SignalWatch*>(handle->data)->on_signal_(); };
  uv_signal_start(handle_.get(), fire, signal);
}

}  // namespace nimbus
