#include <gmock/gmock.h>

#include "server/sharing/admission.h"
#include "server/sharing/shortage_rules.h"

namespace feedline::engine {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Urgency = MemoryWait::Urgency;
using Verdict = MemoryWait::Verdict;
using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr int kHostTier = AdmissionState::kHostTier;

TEST(Admit, StartsWhatAClientWaitsForBeforeAnyPrefetching) {
  const AdmissionState state{.tiers = {{0, 100, 50}},
                             .pipelines = {{.batch_bytes = {20, 0}, .free_runners = 8}},
                             .batches = {{0, false, 2}, {0, false, 1}, {0, true, 3}}};
  EXPECT_THAT(Admit(state), ElementsAre(Admission{2}, Admission{1}));
}

TEST(Admit, AShortQuotaHoldsUpOnlyItsUserButAShortHostEverybody) {
  AdmissionState state{.tiers = {{0, 100, 100}, {0, 10, 10, false, kHostTier}},
                       .pipelines = {{{1, kNoTier}, {20, 0}, 8}, {{0, kNoTier}, {20, 0}, 8}},
                       .batches = {{0, true, 1}, {0, true, 2}, {1, true, 3}}};
  EXPECT_THAT(Admit(state), ElementsAre(Admission{0, 1}, Admission{2}));
  state.batches[0].was_short_on = kHostTier;
  EXPECT_THAT(Admit(state), ElementsAre(Admission{0, kHostTier}));
}

TEST(Admit, ALightBatchThatIsNeededPassesAStarvedOneWhileLightBatchesHaveRoom) {
  AdmissionState state{.tiers = {{100, 100, 87, true, kNoTier, 25}},
                       .pipelines = {{.batch_bytes = {5, 0}, .free_runners = 8, .light_bytes = 10}},
                       .batches = {{0, true, 1}, {0, true, 2}, {0, true, 3}, {0, false, 0}}};
  EXPECT_THAT(Admit(state), ElementsAre(Admission{0, kNoTier, true}, Admission{1, kNoTier, true}));
  state.tiers[kHostTier].room_for_light = -1;
  EXPECT_THAT(Admit(state), IsEmpty());
}

TEST(MemoryWait, GivesUpOnEachThingThatItWaitsFor) {
  const MemoryWait::Time start;
  const MemoryWait::Observation stuck{false, true, true, true, true};
  MemoryWait wait(Urgency::kLastTry, start);
  for (const int second : {0, 29, 30, 31, 32, 33, 62, 63, 64, 65}) {
    EXPECT_EQ(wait.Decide(stuck, start + seconds(second)), Verdict::kWait) << second;
    EXPECT_EQ(wait.holds_back_light(), second == 32 || second == 65);
  }
  EXPECT_EQ(wait.Decide(stuck, start + seconds(66)), Verdict::kEvictEverything);
  EXPECT_EQ(MemoryWait(Urgency::kStarved, start).Decide({.is_light_batch_running = true}, start),
            Verdict::kEvictEverything);
  EXPECT_EQ(MemoryWait(Urgency::kStarved, start).Decide({true, true}, start), Verdict::kRun);
}

TEST(MemoryWait, LightWorkInterruptsOneHeavyBatchAtATime) {
  const MemoryWait::Time start;
  MemoryWait wait(Urgency::kLight, start);
  const auto at = [&](int time) { return wait.Decide({false, true}, start + milliseconds(time)); };
  EXPECT_THAT((std::array{at(0), at(300), at(310), at(600)}),
              ElementsAre(Verdict::kWait, Verdict::kInterruptHeavyBatch, Verdict::kWait,
                          Verdict::kInterruptHeavyBatch));
}

TEST(ShouldAbandon, SparesAWantedBatchUnlessOthersNeedItsMemoryAndThenEverLonger) {
  EXPECT_FALSE(ShouldAbandon(seconds(1000), 0, true, Pressure::kNone));
  EXPECT_TRUE(ShouldAbandon(seconds(1), 9, false, Pressure::kNone));
  EXPECT_TRUE(ShouldAbandon(seconds(3), 2, true, Pressure::kPrefetch));
  EXPECT_FALSE(ShouldAbandon(seconds(3), 3, true, Pressure::kStarving));
}

TEST(ForfeitAfter, LeavesATrainerItsLeasesForTheLengthOfAStep) {
  EXPECT_EQ(ForfeitAfter(seconds(1000), Pressure::kNone), Forfeit::kNothing);
  EXPECT_EQ(ForfeitAfter(seconds(5), Pressure::kPrefetch), Forfeit::kNothing);
  EXPECT_EQ(ForfeitAfter(seconds(5), Pressure::kStarving), Forfeit::kLoans);
  EXPECT_EQ(ForfeitAfter(seconds(10), Pressure::kPrefetch), Forfeit::kLoansAndLeases);
}

}  // namespace
}  // namespace feedline::engine
