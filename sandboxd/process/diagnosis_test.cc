#include "sandboxd/process/diagnosis.h"

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>

namespace nimbus::sandboxd {
namespace {

using namespace std::chrono_literals;
using daemon::ProcessUsage;
using Reason = daemon::Exit::Reason;
using testing::HasSubstr;

constexpr uint64_t kMiB = 1 << 20;

Ending Exited(int code) { return {"command 7 (make)", 7, {W_EXITCODE(code, 0)}}; }
Ending Signalled(int signal) { return {"command 7 (make)", 7, {W_EXITCODE(0, signal), "make", 60 * kMiB}}; }

Ending After(int signal, Ending ending) {
  ending.cause = {Reason::kKilled, "was stopped", signal};
  return ending;
}

OomEvidence Evidence(const std::vector<ProcessUsage>& vanished = {}) {
  return {64 * kMiB, 64 * kMiB, vanished, vanished};
}

TEST(BlameEnding, IsSureOfASigkillThatNobodyAskedFor) {
  const auto report = BlameEnding(Evidence(), Signalled(SIGKILL));
  ASSERT_TRUE(report);
  EXPECT_FALSE(report->inferred);
  EXPECT_EQ(report->victim->pid, 7);
  EXPECT_EQ(report->victim->memory_bytes, 60 * kMiB);
}

TEST(BlameEnding, LeavesAnotherTreesVictimAlone) {
  const OomEvidence evidence = Evidence({{9, "node", "service web", 50 * kMiB}});
  EXPECT_FALSE(BlameEnding(evidence, Exited(1)));
  EXPECT_FALSE(BlameEnding(evidence, After(SIGKILL, Signalled(SIGKILL))));
  EXPECT_EQ(BlameBySample(evidence).owner, "service web");
}

TEST(BlameEnding, InfersADescendantFromTheSample) {
  const auto report = BlameEnding(Evidence({{9, "cc1plus", "command 7 (make)", 50 * kMiB}}), Exited(0));
  ASSERT_TRUE(report);
  EXPECT_TRUE(report->inferred);
  EXPECT_EQ(report->victim->name, "cc1plus");
}

TEST(BlameEnding, NeedsSomeSignWhenNoSampleCaughtTheVictim) {
  const OomEvidence evidence = Evidence({{9, "sleep", "command 7 (make)", kMiB}});
  EXPECT_FALSE(BlameEnding(evidence, Exited(1)));
  EXPECT_FALSE(BlameBySample(evidence).victim);

  Ending large = Exited(1);
  large.death.peak_memory_bytes = 40 * kMiB;
  for (const Ending& ending : {large, Exited(137)}) {
    const auto report = BlameEnding(evidence, ending);
    ASSERT_TRUE(report);
    EXPECT_THAT(Describe(*report), HasSubstr("no sample caught it"));
  }
}

TEST(Describe, AdvisesAHigherLimitOnlyIfTheLimitWasNear) {
  EXPECT_THAT(Describe(BlameBySample(Evidence())), HasSubstr("raise resources.memory"));
  EXPECT_THAT(Describe(BlameBySample({256 * kMiB, 6 * kMiB})), HasSubstr("the machine's memory"));
}

TEST(Describe, KeepsAProcessNameFromReachingTheTerminal) {
  const std::string text = Describe(BlameBySample(Evidence({{9, "\x1b[2J", "service web", 50 * kMiB}})));
  EXPECT_EQ(text.find('\x1b'), std::string::npos);
}

TEST(Explain, CreditsOurSignalOnlyIfTheOutcomeMatches) {
  EXPECT_EQ(Explain(After(SIGTERM, Signalled(SIGTERM)), {}).reason, Reason::kKilled);
  EXPECT_EQ(Explain(After(SIGTERM, Exited(143)), {}).reason, Reason::kKilled);
  EXPECT_EQ(Explain(After(SIGTERM, Exited(0)), {}).reason, Reason::kKilled);
  EXPECT_EQ(Explain(After(SIGTERM, Signalled(SIGSEGV)), {}).reason, Reason::kSignal);
  EXPECT_EQ(Explain(After(SIGUSR1, Exited(0)), {}).reason, Reason::kExit);
  EXPECT_EQ(Explain(After(SIGKILL, Exited(0)), {}).reason, Reason::kExit);
}

TEST(Explain, PutsOnlyAFailureSoonAfterAKillDownToMemory) {
  const daemon::OomReport report = BlameBySample(Evidence());
  EXPECT_EQ(Explain(Exited(1), {report, true}).reason, Reason::kOom);
  for (const daemon::Exit& exit : {Explain(Exited(1), {report, false}), Explain(Exited(0), {report, true})}) {
    EXPECT_EQ(exit.reason, Reason::kExit);
    EXPECT_THAT(exit.message, HasSubstr("out of memory"));
  }
}

TEST(Explain, PutsOnlyAFailureDownToThePidsLimit) {
  EXPECT_EQ(Explain(Exited(2), {.pids_limit = 64}).reason, Reason::kPidsLimit);
  EXPECT_EQ(Explain(Exited(0), {.pids_limit = 64}).message, "");
}

TEST(NextSampleDelay, IsShortOnlyWhileMemoryMovesNearTheLimitAndNotAtIt) {
  EXPECT_EQ(NextSampleDelay(50 * kMiB, 64 * kMiB, 0ms), 5ms);
  EXPECT_EQ(NextSampleDelay(60 * kMiB, 64 * kMiB, 0ms), 100ms);
  EXPECT_EQ(NextSampleDelay(0, 1024 * kMiB, 0ms), 128ms);
  EXPECT_EQ(NextSampleDelay(60 * kMiB, 64 * kMiB, 1min), 1s);
  EXPECT_EQ(NextSampleDelay(60 * kMiB, 0, 0ms), 1s);
}

}  // namespace
}  // namespace nimbus::sandboxd
