#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "core/order/random.h"
#include "core/order/schedule.h"
#include "tests/support/status_matchers.h"

namespace feedline::engine {
namespace {

using feedline::testing::FailsWith;

class FakeDataset final : public Dataset {
 public:
  FakeDataset(int64_t size, OrderOptions order, uint64_t fingerprint = 1)
      : size_(size), order_(std::move(order)), fingerprint_(fingerprint) {}

  int64_t size() const override { return size_; }
  std::string SampleName(int64_t /*index*/) const override { return ""; }
  uint64_t Fingerprint() const override { return fingerprint_; }
  std::string Identity() const override { return ""; }
  uint64_t FileVersion(int64_t /*index*/) const override { return 0; }
  const OrderOptions& order() const override { return order_; }

 private:
  int64_t size_;
  OrderOptions order_;
  uint64_t fingerprint_;
};

absl::StatusOr<Schedule> Make(const FakeDataset& dataset, int64_t batch_size = 4,
                              LastBatch last_batch = LastBatch::kPartial, int64_t seed = 5) {
  return Schedule::Create({{"reader", &dataset}}, batch_size, last_batch, seed);
}

std::vector<Step> RestOfEpoch(const Schedule& schedule, Cursor cursor) {
  std::vector<Step> steps;
  for (const int64_t epoch = cursor.epoch; cursor.epoch == epoch; cursor = steps.back().next) {
    steps.push_back(schedule.StepAt(cursor));
  }
  return steps;
}

TEST(RandomStream, IsPhilox4x32) {
  // The known answer for a key and counter of zero, from Random123's kat_vectors.
  RandomStream random(0, 0, 0);
  EXPECT_EQ(random.Bits(), 0xe169c58d6627e8d5);
  EXPECT_EQ(random.Bits(), 0x9b00dbd8bc57ac4c);
}

TEST(Permutation, VisitsEveryIndexOnce) {
  for (const int64_t size : {1, 2, 3, 255, 256, 257, 1000, 65537}) {
    const Permutation permutation(size, 9, 2);
    std::vector<int> visits(size);
    for (int64_t i = 0; i < size; ++i) ++visits.at(permutation(i));
    EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), size);
  }
}

TEST(Permutation, GivesEveryOrderOfASmallSetAnEqualChance) {
  std::map<std::vector<int64_t>, int> counts;
  for (int epoch = 0; epoch < 12000; ++epoch) {
    const Permutation p(4, 0, epoch);
    ++counts[{p(0), p(1), p(2), p(3)}];
  }
  ASSERT_EQ(counts.size(), 24);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 500, 90);  // Four deviations.
}

TEST(Permutation, HashesSeedAndEpochInsteadOfAddingThem) {
  EXPECT_NE(Permutation(1 << 30, 1, 0)(0), Permutation(1 << 30, 0, 1)(0));
}

TEST(Schedule, RanksTakeEqualStepsAndEachSampleOnce) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 600; ++trial) {
    const int64_t ranks = 1 + static_cast<int64_t>(random() % 5);
    const int64_t batch = 1 + static_cast<int64_t>(random() % 6);
    const int64_t size = ranks + static_cast<int64_t>(random() % 50);
    const auto policy = static_cast<LastBatch>(trial % 3);
    if (policy == LastBatch::kDrop && size < ranks * batch) continue;
    SCOPED_TRACE(absl::StrCat(size, " samples, ", ranks, " ranks, batch ", batch, ", ", trial % 3));

    std::multiset<int64_t> real;
    std::set<std::vector<int64_t>> cursor_trails;
    for (int64_t rank = 0; rank < ranks; ++rank) {
      // Each rank has its own seed, as DALI scripts give them.
      const Schedule schedule = *Make({size, {true, rank, ranks}}, batch, policy, rank);
      std::vector<int64_t> trail;
      for (const Step& step : RestOfEpoch(schedule, schedule.start())) {
        trail.push_back(step.next.position);
        EXPECT_GE(step.samples.size(), policy == LastBatch::kPartial ? 1 : batch);
        EXPECT_LE(step.samples.size(), batch);
        for (const SampleId& sample : step.samples) {
          if (!sample.is_padding) real.insert(sample.index);
          EXPECT_TRUE(!sample.is_padding || policy == LastBatch::kFill || batch == 1);
        }
      }
      EXPECT_EQ(std::ssize(trail), schedule.BatchesPerEpoch());
      cursor_trails.insert(trail);
    }
    EXPECT_EQ(cursor_trails.size(), 1);
    EXPECT_EQ(real.size(), policy == LastBatch::kDrop ? size - size % (ranks * batch) : size);
    EXPECT_EQ(std::set(real.begin(), real.end()).size(), real.size());
  }
}

TEST(Schedule, ResumesAtEveryStepWithOtherRanksAndBatchSize) {
  const Schedule first = *Make({41, {.shuffle = true}});
  std::vector<int64_t> seen;
  for (const Step& step : RestOfEpoch(first, first.start())) {
    for (const SampleId& sample : step.samples) seen.push_back(sample.index);
    if (step.next.epoch > 0) break;
    std::vector<int64_t> all = seen;
    for (int64_t rank = 0; rank < 3; ++rank) {
      const Schedule resumed = *Make({41, {true, rank, 3}}, 2, LastBatch::kPartial, 77);
      for (const Step& later : RestOfEpoch(resumed, *resumed.Adopt(step.next))) {
        for (const SampleId& sample : later.samples) {
          if (!sample.is_padding) all.push_back(sample.index);
        }
      }
    }
    std::vector<int64_t> expected(41);
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_THAT(all, ::testing::UnorderedElementsAreArray(expected));
  }
}

TEST(Schedule, ChoosesTheOrdersSeed) {
  const auto seed_of = [](const OrderOptions& order) {
    return Make({9, order})->start().order_seed;
  };
  EXPECT_EQ(seed_of({.shuffle = true}), 5);
  EXPECT_EQ(seed_of({.shuffle = true, .seed = 6}), 6);
  EXPECT_EQ(seed_of({.shuffle = true, .num_shards = 2, .seed = 6}), 0);
  EXPECT_EQ(seed_of({.shuffle = true, .num_shards = 2, .shuffle_seed = 7, .seed = 6}), 7);
  EXPECT_EQ(Make({9, {.shuffle = true, .num_shards = 2}})->warnings().size(), 1);
  EXPECT_EQ(Make({9, {.shuffle = true, .num_shards = 2, .shuffle_seed = 7}})->warnings().size(), 0);
}

TEST(Schedule, RefusesWhatItCannotSplitOrPair) {
  EXPECT_THAT(Make({2, {.num_shards = 4}}), FailsWith("cannot split 2 samples"));
  EXPECT_THAT(Make({3, {}}, 4, LastBatch::kDrop), FailsWith("leaves no batch"));
  const auto pair = [](const FakeDataset& other) {
    const FakeDataset first(8, {});
    return Schedule::Create({{"a", &first}, {"b", &other}}, 2, LastBatch::kPartial, 0);
  };
  EXPECT_THAT(pair({9, {}}), FailsWith("length (8 and 9)"));
  EXPECT_THAT(pair({8, {.num_shards = 2}}), FailsWith("num_shards"));
  EXPECT_THAT(pair({8, {.shuffle = true}}), FailsWith("shuffle"));
}

TEST(Schedule, RefusesAForeignOrImpossibleCursor) {
  const Schedule schedule = *Make({8, {}});
  EXPECT_THAT(schedule.Adopt(Make({9, {}})->start()), FailsWith("9 samples, but this one has 8"));
  EXPECT_THAT(schedule.Adopt(Make({8, {}, 2})->start()), FailsWith("names, labels or order"));
  Cursor cursor = schedule.start();
  cursor.position = 9;
  EXPECT_THAT(schedule.Adopt(cursor), FailsWith("position"));
  cursor.position = 8;
  EXPECT_EQ(schedule.Adopt(cursor)->epoch, 1);
}

}  // namespace
}  // namespace feedline::engine
