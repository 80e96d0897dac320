#include "controlplane/core/runtime.h"

#include "common/base/bytes.h"

namespace nimbus {

WallTime Runtime::Now() { return WallNow(); }

Duration Runtime::Uptime() {
  return std::chrono::duration_cast<Duration>(std::chrono::steady_clock::now().time_since_epoch());
}

double Runtime::Random() { return static_cast<double>(ReadBigEndian(RandomBytes(4))) / 0x1p32; }

std::string Runtime::NewId() { return NewSandboxId(); }

std::unique_ptr<Lane> Runtime::MakeLane(size_t max_threads, size_t max_waiting) {
  return std::make_unique<Workers>(max_threads, max_waiting);
}

void Runtime::Wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock, Duration limit) {
  changed.wait_for(lock, limit);
}

void Runtime::Sleep(Duration time) { PauseThread(time); }

SandboxLink Runtime::Connect(const std::string& id, const Placement& placement, const Keyring& keys) {
  return SandboxLink::Open(id, placement, keys);
}

}  // namespace nimbus
