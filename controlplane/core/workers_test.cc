#include "controlplane/core/workers.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>

namespace nimbus {
namespace {

TEST(Workers, RunsInParallelUpToItsLimitsAndThenRefuses) {
  std::latch running(2);
  std::latch release(1);
  std::atomic<int> done = 0;
  {
    Workers workers(2, 1);
    const auto block = [&] {
      running.count_down();
      release.wait();
      ++done;
    };
    EXPECT_TRUE(workers.Submit(block));
    EXPECT_TRUE(workers.Submit(block));
    running.wait();
    EXPECT_TRUE(workers.Submit([&] { ++done; }));
    EXPECT_FALSE(workers.Submit([&] { ++done; }));
    EXPECT_FALSE(workers.idle());
    EXPECT_EQ(done, 0);
    release.count_down();
  }
  EXPECT_EQ(done, 3);
}

}  // namespace
}  // namespace nimbus
