// The part of tests/bench/pools.py that calls the store directly. That script fills NIMBUS_DATABASE first.
//
//   store_bench claims THREADS EACH   prints claims a second
//   store_bench pass                  prints what one pass of the loop asks of the store and of NIMBUS_REDIS
#include <algorithm>
#include <thread>

#include "common/base/crypto.h"
#include "controlplane/decisions/health.h"
#include "controlplane/store/check_queue.h"
#include "controlplane/store/store.h"

namespace nimbus {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

void TimeClaims(Store& store, int count, int each) {
  const int64_t revision = store.CurrentRevisionId("app").value();
  const auto claim_all = [&](std::string_view prefix, int claims) {
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < count; ++thread) {
      threads.emplace_back([&, thread] {
        for (int i = 0; i < claims; ++i) {
          const std::string key = fmt::format("{}-{}-{}", prefix, thread, i);
          store.ClaimWarm({.name_space = "app", .key = key, .revision_id = revision, .time = WallNow()})
              .value()
              .value();
        }
      });
    }
  };
  claim_all("connecting", 10);  // pgbench leaves its connections out too.
  const Clock::time_point start = Clock::now();
  claim_all("key", each);
  fmt::print("{:.0f}\n", count * each / SecondsSince(start));
}

void TimePasses(Store& store, CheckQueue& queue) {
  constexpr int kSpread = kCheckInterval / kLoopInterval;
  WallTime now = WallNow();
  std::vector<std::vector<std::string>> entries(kSpread);
  const auto live = store.LiveSandboxes().value();
  for (size_t count = 0; const auto& [id, provider] : live) {
    for (const std::string& entry : ChecksOf(id)) entries[count++ % kSpread].push_back(entry);
  }
  for (int i = 0; i < kSpread; ++i) queue.Add(entries[i], now + i * kLoopInterval);

  std::vector<double> times;
  size_t checks = 0;
  for (int pass = 0; pass < 5 * kSpread; ++pass, now += kLoopInterval) {
    const Clock::time_point start = Clock::now();
    store.ListBars().value();
    store.ListPools(now).value();
    store.DueSandboxes(now, 1024).value();
    checks += queue.Take(now, now + kCheckInterval, 2 * live.size()).size();
    times.push_back(SecondsSince(start));
  }
  std::sort(times.begin(), times.end());
  fmt::print("{} {}\n", checks / times.size(), times[times.size() / 2]);
}

}  // namespace
}  // namespace nimbus

int main(int argc, char** argv) {
  const auto store = nimbus::Store::Open(getenv("NIMBUS_DATABASE")).value();
  if (argc == 4) {
    nimbus::TimeClaims(*store, std::stoi(argv[2]), std::stoi(argv[3]));
  } else {
    const std::string name = nimbus::EncodeHex(nimbus::RandomBytes(8));
    nimbus::TimePasses(*store, *nimbus::MakeRedisQueue(getenv("NIMBUS_REDIS"), name).value());
  }
}
