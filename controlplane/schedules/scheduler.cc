#include "controlplane/schedules/scheduler.h"

#include <optional>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace nimbus::schedules {
namespace {

constexpr size_t kStackBytes = 256 << 10;

using Stack = std::unique_ptr<char[]>;

// What AddressSanitizer must be told of each change of stack.
struct StackNote {
  void* saved = nullptr;
  const void* other_bottom = nullptr;
  size_t other_size = 0;

#ifdef __SANITIZE_ADDRESS__
  void Leave(const void* bottom, size_t size, bool for_good) {
    __sanitizer_start_switch_fiber(for_good ? nullptr : &saved, bottom, size);
  }
  void Arrive() { __sanitizer_finish_switch_fiber(saved, &other_bottom, &other_size); }
#else
  void Leave(const void* /*bottom*/, size_t /*size*/, bool /*for_good*/) {}
  void Arrive() {}
#endif
};

// Touching fresh memory would take longer than most tasks do.
std::vector<Stack>& SpareStacks() {
  static std::vector<Stack> stacks;
  return stacks;
}

Scheduler* current = nullptr;  // makecontext can pass no pointer.

}  // namespace

struct Scheduler::Fiber {
  std::function<void()> task;
  Stack stack;
  ucontext_t context{};
  StackNote note;
  std::optional<Duration> sleep;  // Nothing once it has ended.
};

Scheduler::Scheduler(uint64_t seed) : random_(seed) {}
Scheduler::~Scheduler() = default;

void Scheduler::Spawn(std::function<void()> task) {
  auto fiber = std::make_unique<Fiber>();
  fiber->task = std::move(task);
  if (SpareStacks().empty()) SpareStacks().emplace_back(new char[kStackBytes]);
  fiber->stack = std::move(SpareStacks().back());
  SpareStacks().pop_back();
  getcontext(&fiber->context);
  fiber->context.uc_stack = {.ss_sp = fiber->stack.get(), .ss_size = kStackBytes};
  makecontext(&fiber->context, Enter, 0);
  Queue(std::move(fiber), {});
}

void Scheduler::Queue(std::unique_ptr<Fiber> fiber, Duration delay) {
  waiting_.emplace(std::pair(now_ + delay, random_()), std::move(fiber));
}

void Scheduler::Run() {
  current = this;
  while (!waiting_.empty()) {
    auto next = waiting_.extract(waiting_.begin());
    now_ = next.key().first;
    running_ = std::move(next.mapped());
    running_->sleep.reset();
    StackNote note;
    note.Leave(running_->stack.get(), kStackBytes, false);
    swapcontext(&main_, &running_->context);
    note.Arrive();
    if (const std::optional<Duration> sleep = running_->sleep) {
      Queue(std::move(running_), *sleep);
    } else {
      SpareStacks().push_back(std::move(running_->stack));
    }
  }
}

void Scheduler::Enter() {
  Fiber& fiber = *current->running_;
  fiber.note.Arrive();
  fiber.task();
  fiber.task = nullptr;
  current->SwitchBack(true);
}

void Scheduler::SwitchBack(bool for_good) {
  Fiber& fiber = *running_;
  fiber.note.Leave(fiber.note.other_bottom, fiber.note.other_size, for_good);
  swapcontext(&fiber.context, &main_);
  fiber.note.Arrive();
}

void Scheduler::Sleep(Duration time) {
  running_->sleep = time;
  SwitchBack(false);
}

void Scheduler::SleepUntil(const std::function<bool()>& condition, Duration poll) {
  while (!condition()) Sleep(poll);
}

}  // namespace nimbus::schedules
