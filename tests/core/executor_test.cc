#include "core/exec/executor.h"

#include <absl/synchronization/notification.h>
#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "tests/support/status_matchers.h"

namespace feedline::engine {
namespace {

using feedline::testing::FailsWith;
using ::testing::ElementsAre;
using Hook = std::function<absl::Status(const SampleId&)>;

constexpr int64_t kSamples = 20;

// A reader whose sample i is i, repeated `i % 3` times if it is ragged and else once.
class Counter final : public Operator, public Dataset {
 public:
  Counter(bool ragged, Hook hook) : ragged_(ragged), hook_(std::move(hook)) {}

  std::vector<TensorSpec> Outputs() const override {
    return {{DType::kInt64, {ragged_ ? kVaries : 1}}};
  }
  absl::Status Run(CpuSample& sample) const override {
    FEEDLINE_RETURN_IF_ERROR(hook_(sample.id()));
    const int64_t index = sample.id().index;
    const int64_t count = ragged_ ? index % 3 : 1;
    FEEDLINE_ASSIGN(std::byte* const out, sample.Allocate(0, {count}));
    std::fill_n(reinterpret_cast<int64_t*>(out), count, index);
    return absl::OkStatus();
  }
  const Dataset* dataset() const override { return this; }
  int64_t size() const override { return kSamples; }
  std::string Source(int64_t index) const override { return absl::StrCat("file", index); }
  uint64_t Fingerprint() const override { return 0; }
  const OrderOptions& order() const override { return order_; }

 private:
  bool ragged_;
  Hook hook_;
  OrderOptions order_;
};

class HeapSlot final : public Slot {
 public:
  explicit HeapSlot(size_t bytes) : values(bytes / sizeof(int64_t) + 1) {}
  std::byte* data() const override { return reinterpret_cast<std::byte*>(values.data()); }

  mutable std::vector<int64_t> values;  // With one spare, so that data() is never null.
};

class Harness final : SlotSource {
 public:
  explicit Harness(const Hook& hook, OnError policy = OnError::kRaise, bool ragged = false,
                   int workers = 2)
      : runtime_(workers, 1 << 20) {
    VerifiedGraph graph{.outputs = {0}};
    graph.operators.push_back(
        {"count", "toy", Stage::kCpu, std::make_unique<Counter>(ragged, hook), {}, {0}});
    graph.data.push_back({graph.operators[0].op->Outputs()[0]});
    plan_ = Lower(std::move(graph));
    executor_ =
        *Executor::Create(plan_, runtime_, *this, {4, 2, policy}, [this](BatchResult result) {
          const absl::MutexLock lock(&mutex_);
          results_.push_back(std::move(result));
        });
  }

  void Submit(int batches) {
    const Schedule schedule = *Schedule::Create(plan_.readers, 4, LastBatch::kPartial, 0);
    for (Step step{.next = schedule.start()}; batches-- > 0;) {
      executor_->Submit(step = schedule.StepAt(step.next));
    }
  }

  std::vector<BatchResult> Run(size_t batches) {
    Submit(static_cast<int>(batches));
    return Await(batches);
  }

  std::vector<BatchResult> Await(size_t batches) {
    const auto has_all = [&] { return results_.size() == batches; };
    const absl::MutexLock lock(&mutex_, absl::Condition(&has_all));
    return std::exchange(results_, {});
  }

  Executor& executor() { return *executor_; }

 private:
  absl::StatusOr<std::shared_ptr<Slot>> Acquire(int /*output*/, size_t bytes) override {
    return std::make_shared<HeapSlot>(bytes);
  }

  Runtime runtime_;
  Plan plan_;
  absl::Mutex mutex_;
  std::vector<BatchResult> results_;
  std::unique_ptr<Executor> executor_;
};

std::vector<int64_t> Values(const BatchResult& result) {
  const std::vector<int64_t>& values = static_cast<HeapSlot&>(*result.outputs.at(0).slot).values;
  return {values.begin(), values.end() - 1};
}

Hook Failing(std::set<int64_t> bad) {
  return [bad = std::move(bad)](const SampleId& id) {
    return bad.contains(id.index) ? BadData("rotten") : absl::OkStatus();
  };
}

TEST(Executor, OverlapsBatchesButDeliversThemInOrder) {
  absl::Notification second_batch_ran;
  Harness harness([&](const SampleId& id) {
    if (id.index == 7) second_batch_ran.Notify();
    if (id.index == 0) second_batch_ran.WaitForNotification();
    return absl::OkStatus();
  });
  const std::vector<BatchResult> results = harness.Run(2);
  EXPECT_THAT(Values(results[0]), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(Values(results[1]), ElementsAre(4, 5, 6, 7));
}

TEST(Executor, PacksRaggedSamplesInOrder) {
  const std::vector<BatchResult> results = Harness(Failing({}), OnError::kRaise, true).Run(2);
  EXPECT_THAT(Values(results[1]), ElementsAre(4, 5, 5, 7));
  EXPECT_THAT(results[1].outputs[0].shapes, ElementsAre(Shape{1}, Shape{2}, Shape{0}, Shape{1}));
}

TEST(Executor, BlamesTheFirstBadSampleAndGoesOn) {
  const std::vector<BatchResult> results = Harness(Failing({1, 3})).Run(2);
  EXPECT_THAT(results[0].status, FailsWith("\"file1\": operator \"count\" (toy): rotten"));
  EXPECT_THAT(Values(results[1]), ElementsAre(4, 5, 6, 7));
}

TEST(Executor, TurnsAnExceptionIntoAnErrorThatNoPolicyHides) {
  Harness harness([](const SampleId&) -> absl::Status { throw std::bad_alloc(); }, OnError::kSkip);
  EXPECT_THAT(harness.Run(1)[0].status, FailsWith("(toy): std::bad_alloc"));
}

TEST(Executor, SkippingShortensABatchButNeverEmptiesIt) {
  const std::vector<BatchResult> results = Harness(Failing({1, 4, 5, 6, 7}), OnError::kSkip).Run(2);
  EXPECT_THAT(Values(results[0]), ElementsAre(0, 2, 3));
  EXPECT_THAT(results[0].tolerated, ElementsAre(FailsWith("file1")));
  ASSERT_EQ(results[1].step.samples.size(), 1);
  EXPECT_TRUE(results[1].step.samples[0].is_padding);
  EXPECT_EQ(results[1].step.next.position, 8);
}

TEST(Executor, ReplacesWithTheSameSubstituteAtAnyThreadCount) {
  const auto run = [](int workers) {
    return Values(Harness(Failing({1}), OnError::kReplace, false, workers).Run(1)[0]);
  };
  EXPECT_THAT(run(1), ElementsAre(0, ::testing::Ne(1), 2, 3));
  EXPECT_EQ(run(1), run(8));
}

TEST(Executor, GivesUpWhenEverySubstituteFails) {
  Harness harness([](const SampleId&) { return BadData("rotten"); }, OnError::kReplace);
  EXPECT_THAT(harness.Run(1)[0].status, FailsWith("16 substitutes in a row failed"));
}

TEST(Executor, WorksAgainAfterCancelling) {
  Harness harness(Failing({}));
  for (int round = 0; round < 50; ++round) {
    harness.Submit(3);
    harness.executor().Cancel();
    for (const BatchResult& result : harness.Await(3)) {
      EXPECT_TRUE(result.status.ok() || absl::IsCancelled(result.status));
    }
    EXPECT_THAT(Values(harness.Run(1)[0]), ElementsAre(0, 1, 2, 3));
  }
}

TEST(ThreadPool, TakesTurnsBetweenShares) {
  ThreadPool pool(1);
  ThreadPool::Share large;
  ThreadPool::Share small;
  absl::Notification both_queued;
  std::string order;
  const auto record = [&](char letter) {
    both_queued.WaitForNotification();
    order += letter;
  };
  pool.ParallelFor(
      large, 0, 20, [&](int, int) { record('L'); },
      [&] {
        pool.ParallelFor(
            small, 0, 3, [&](int, int) { record('s'); }, [&] { both_queued.Notify(); });
      });
  EXPECT_EQ(order.size(), 23);
  EXPECT_THAT(order.substr(0, 7), ::testing::HasSubstr("sLsLs"));
}

}  // namespace
}  // namespace feedline::engine
