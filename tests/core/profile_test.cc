#include "core/profile/profile.h"

#include <gtest/gtest.h>

#include <thread>

namespace feedline::engine {
namespace {

using namespace std::chrono_literals;

TEST(Profile, TheLimitIsWhatLeavesTheCpuWithoutWork) {
  EXPECT_EQ((Profile::Result{.states = {85s, 0s, 15s, 0s}}).Limit(), Profile::kCpu);
  EXPECT_EQ((Profile::Result{.states = {70s, 20s, 5s, 5s}}).Limit(), Profile::kGpu);
  EXPECT_EQ((Profile::Result{.states = {70s, 5s, 20s, 5s}}).Limit(), Profile::kStorage);
  EXPECT_EQ((Profile::Result{.states = {70s, 0s, 0s, 30s}}).Limit(), Profile::kConsumer);
}

TEST(Profile, AMomentCountsForTheFirstStateThatHolds) {
  Profile profile(0, false);
  const Profile::ScopedState reading(&profile, Profile::kStorage);
  for (const Profile::State state : {Profile::kGpu, Profile::kCpu}) {
    const Profile::ScopedState stay(&profile, state);
    const auto before = profile.Read().states;
    std::this_thread::sleep_for(1ms);
    const auto after = profile.Read().states;
    for (int other = 0; other < Profile::kStates; ++other)
      EXPECT_EQ(after[other] > before[other], other == state);
  }
}

TEST(Profile, SleepingCountsOnlyForAGpuOperator) {
  Profile profile(2, true);
  const Profile::Moment start = Profile::Moment::Now();
  std::this_thread::sleep_for(50ms);
  profile.Add(0, 0, 1, start, /*on_gpu=*/false);
  profile.Add(1, 0, 1, start, /*on_gpu=*/true);
  const Profile::Result result = profile.Read();
  EXPECT_LT(result.operators[0].time, result.operators[1].time / 2);
  EXPECT_GE(result.spans[0].length, 50ms);
}

}  // namespace
}  // namespace feedline::engine
