#include "egress-proxy/throttle.h"

#include <sys/epoll.h>

#include <climits>
#include <ctime>

#include "egress-proxy/limits.h"

namespace nimbus::egress {
namespace {

// Reading the CPU clock is a system call, which a busy proxy should not make in every turn.
constexpr Duration kLookInterval{5};

}  // namespace

Throttle::Throttle(Loop& loop, const AuditLog& audit, uint64_t millicores)
    : loop_(loop),
      audit_(audit),
      cpu_(static_cast<double>(millicores) / 1000, kCpuBurstSeconds),
      refusals_(kRefusalsPerSecond, kRefusalBurst),
      wakers_(epoll_create1(EPOLL_CLOEXEC)) {
  loop_.set_after_turn([this] { AfterTurn(); });
}

Throttle::~Throttle() { loop_.set_after_turn({}); }

void Throttle::WakeFor(int fd) {
  epoll_event event{.events = EPOLLIN};
  epoll_ctl(wakers_.get(), EPOLL_CTL_ADD, fd, &event);
}

Duration Throttle::PauseForCpu(Duration now) {
  if (now < next_look_) return {};
  const double cpu_seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  const Duration pause = cpu_.Settle(cpu_seconds, now);
  if (pause == Duration()) next_look_ = now + kLookInterval;
  return pause;
}

void Throttle::AfterTurn() {
  const Duration now = loop_.now();
  const Duration for_refusals = refusals_.Settle(static_cast<double>(audit_.refusals()), now);
  const Duration pause = std::max(PauseForCpu(now), for_refusals);
  if (pause == Duration()) return;
  if (loop_.stopping() || (busy_ && busy_())) return;
  // A signal ends the pause too.
  epoll_event event{};
  epoll_wait(wakers_.get(), &event, 1, static_cast<int>(std::min<int64_t>(pause.count(), INT_MAX)));
}

}  // namespace nimbus::egress
