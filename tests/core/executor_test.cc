#include "core/exec/executor.h"

#include <gtest/gtest.h>

#include <future>
#include <latch>
#include <numeric>
#include <set>

#include "tests/support/heap_slots.h"
#include "tests/support/status_matchers.h"

namespace feedline::engine {
namespace {

using feedline::testing::FailsWith;
using ::testing::ElementsAre;
using Hook = std::function<absl::Status(const SampleId&)>;

constexpr int64_t kSamples = 20;

// A reader whose sample i is i, repeated `i % 3` times if it is ragged and else once.
class Counter : public Source, public Dataset {
 public:
  Counter(bool ragged, Hook hook) : ragged_(ragged), hook_(std::move(hook)) {}

  std::vector<TensorSpec> Outputs() const override {
    return {{DType::kInt64, {ragged_ ? kVaries : 1}}};
  }
  absl::Status Read(SourceSample& sample) const override {
    FEEDLINE_RETURN_IF_ERROR(hook_(sample.id()));
    const int64_t index = sample.id().index;
    const int64_t count = ragged_ ? index % 3 : 1;
    FEEDLINE_ASSIGN(std::byte* const out, sample.Allocate(0, {count}));
    std::fill_n(reinterpret_cast<int64_t*>(out), count, index);
    return absl::OkStatus();
  }
  const Dataset& dataset() const override { return *this; }
  int64_t size() const override { return kSamples; }
  std::string SampleName(int64_t index) const override { return absl::StrCat("file", index); }
  uint64_t Fingerprint() const override { return 0; }
  std::string Identity() const override { return ""; }
  uint64_t FileVersion(int64_t /*index*/) const override { return 0; }
  const OrderOptions& order() const override { return order_; }

 private:
  bool ragged_;
  Hook hook_;
  OrderOptions order_;
};

struct Outcome : BatchResult {
  std::vector<int64_t> values;
};

class Harness {
 public:
  explicit Harness(const Hook& hook, OnError policy = OnError::kRaise, bool ragged = false,
                   int workers = 2)
      : runtime_(workers, 1 << 20), slots_(runtime_.budget) {
    VerifiedGraph graph{.outputs = {0}};
    graph.operators.push_back({"count",
                               "toy",
                               OperatorKind::kSource,
                               Stage::kCpu,
                               std::make_unique<Counter>(ragged, hook),
                               {},
                               {0}});
    graph.data.push_back({graph.operators[0].op->Outputs()[0]});
    plan_ = Lower(graph);
    executor_ = *Executor::Create(plan_, runtime_, slots_, {4, policy});
  }

  // The first batches, all started at once.
  std::vector<Outcome> Run(int batches, bool one_at_a_time = false) {
    const Schedule schedule = *Schedule::Create(plan_.readers, 4, LastBatch::kPartial, 0);
    std::vector<Outcome> outcomes(batches);
    std::vector<std::future<void>> done;
    Step step{.next = schedule.start()};
    for (int priority = 0; priority < batches; ++priority) {
      step = schedule.StepAt(step.next);
      const auto task = std::make_shared<std::packaged_task<void()>>([&, step, priority] {
        outcomes[priority] = Unpack(executor_->Run(step, {cancelled, priority, one_at_a_time}));
      });
      done.push_back(task->get_future());
      executor_->Start([task] { (*task)(); });
    }
    for (std::future<void>& batch : done) batch.get();
    return outcomes;
  }

  std::atomic<bool> cancelled = false;

 private:
  static Outcome Unpack(BatchResult result) {
    Outcome outcome{std::move(result)};
    outcome.bookkeeping.reset();  // The outcome may outlive the budget.
    for (OutputBatch& output : outcome.outputs) {
      const auto* values = reinterpret_cast<const int64_t*>(output.slot->data());
      for (const Shape& shape : output.shapes) {
        for (int64_t i = 0; i < shape[0]; ++i) outcome.values.push_back(*values++);
      }
      output.slot.reset();
    }
    return outcome;
  }

  Runtime runtime_;
  HeapSlots slots_;
  Plan plan_;
  std::unique_ptr<Executor> executor_;
};

Hook Failing(std::set<int64_t> bad) {
  return [bad = std::move(bad)](const SampleId& id) {
    return bad.contains(id.index) ? BadData("rotten") : absl::OkStatus();
  };
}

TEST(Executor, OverlapsBatches) {
  std::latch second_batch_ran(1);
  Harness harness([&](const SampleId& id) {
    if (id.index == 7) second_batch_ran.count_down();
    if (id.index == 0) second_batch_ran.wait();
    return absl::OkStatus();
  });
  const std::vector<Outcome> results = harness.Run(2);
  EXPECT_THAT(results[0].values, ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(results[1].values, ElementsAre(4, 5, 6, 7));
}

TEST(Executor, PacksRaggedSamplesInOrder) {
  const std::vector<Outcome> results = Harness(Failing({}), OnError::kRaise, true).Run(2);
  EXPECT_THAT(results[1].values, ElementsAre(4, 5, 5, 7));
  EXPECT_THAT(results[1].outputs[0].shapes, ElementsAre(Shape{1}, Shape{2}, Shape{0}, Shape{1}));
}

TEST(Executor, BlamesTheFirstBadSampleAndGoesOn) {
  const std::vector<Outcome> results = Harness(Failing({1, 3})).Run(2);
  EXPECT_THAT(results[0].status, FailsWith("\"file1\": operator \"count\" (toy): rotten"));
  EXPECT_THAT(results[1].values, ElementsAre(4, 5, 6, 7));
}

TEST(Executor, TurnsAnExceptionIntoAnErrorThatNoPolicyHides) {
  Harness harness([](const SampleId&) -> absl::Status { throw std::bad_alloc(); }, OnError::kSkip);
  EXPECT_THAT(harness.Run(1)[0].status, FailsWith("(toy): std::bad_alloc"));
}

TEST(Executor, SkippingShortensABatchButNeverEmptiesIt) {
  const std::vector<Outcome> results = Harness(Failing({1, 4, 5, 6, 7}), OnError::kSkip).Run(2);
  EXPECT_THAT(results[0].values, ElementsAre(0, 2, 3));
  ASSERT_EQ(results[0].reports.size(), 1);
  EXPECT_THAT(results[0].reports[0].status, FailsWith("file1"));
  ASSERT_EQ(results[1].step.samples.size(), 1);
  EXPECT_TRUE(results[1].step.samples[0].is_padding);
  EXPECT_EQ(results[1].step.next.position, 8);
}

TEST(Executor, ReplacesWithTheSameSubstituteAtAnyThreadCount) {
  const auto run = [](int workers) {
    return Harness(Failing({1}), OnError::kReplace, false, workers).Run(1)[0].values;
  };
  EXPECT_THAT(run(1), ElementsAre(0, ::testing::Ne(1), 2, 3));
  EXPECT_EQ(run(1), run(8));
}

TEST(Executor, RunsGoodSamplesOnceWhateverFailsBesideThem) {
  for (const OnError policy : {OnError::kSkip, OnError::kReplace}) {
    for (const bool ragged : {false, true}) {
      std::array<std::atomic<int>, 4> runs{};
      const auto count = [&](const SampleId& id) {
        ++runs[id.position];
        return id.index == 0 ? BadData("rotten") : absl::OkStatus();
      };
      const std::vector<int64_t> values = Harness(count, policy, ragged).Run(1)[0].values;
      EXPECT_EQ(runs[1] + runs[2] + runs[3], 3);
      const std::vector<int64_t> tail(values.end() - 3, values.end());
      EXPECT_THAT(tail, ElementsAre(1, 2, ragged ? 2 : 3));
    }
  }
}

TEST(Executor, GivesUpWhenEverySubstituteFails) {
  Harness harness([](const SampleId&) { return BadData("rotten"); }, OnError::kReplace);
  EXPECT_THAT(harness.Run(1)[0].status, FailsWith("16 substitutes in a row failed"));
}

TEST(Executor, WorksAgainAfterCancelling) {
  Harness harness(Failing({}));
  harness.cancelled = true;
  EXPECT_TRUE(absl::IsCancelled(harness.Run(1)[0].status));
  harness.cancelled = false;
  EXPECT_THAT(harness.Run(1)[0].values, ElementsAre(0, 1, 2, 3));
}

TEST(Executor, CanKeepABatchOnOneWorker) {
  std::set<std::thread::id> threads;
  const auto note_thread = [&](const SampleId&) {
    threads.insert(std::this_thread::get_id());
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    return absl::OkStatus();
  };
  EXPECT_THAT(Harness(note_thread, OnError::kRaise, false, 4).Run(1, true)[0].values,
              ElementsAre(0, 1, 2, 3));
  EXPECT_EQ(threads.size(), 1);
}

// A file of a terabyte, which counts the bytes that are read. Byte i is i % 251.
class HugeFile final : public FileBackend {
 public:
  static constexpr size_t kSize = size_t{1} << 40;

  absl::Status Read(std::span<const ReadRange> ranges) const override {
    for (auto [offset, into] : ranges) {
      bytes_read += into.size();
      for (std::byte& byte : into) byte = static_cast<std::byte>(offset++ % 251);
    }
    return absl::OkStatus();
  }
  absl::StatusOr<FileInfo> Stat() const override { return FileInfo{kSize}; }

  mutable std::atomic<size_t> bytes_read = 0;
};

class HugeFileSource final : public Counter {
 public:
  explicit HugeFileSource(std::shared_ptr<HugeFile> file)
      : Counter(false, nullptr), file_(std::move(file)) {}

  std::vector<TensorSpec> Outputs() const override { return {{DType::kUint8, {kVaries}}}; }
  absl::Status Read(SourceSample& sample) const override {
    return sample.HandOn(0, File(file_, {HugeFile::kSize}));
  }

 private:
  std::shared_ptr<HugeFile> file_;
};

// Gives two bytes of its input, from a place that depends on the sample.
class Clip final : public SampleOperator {
 public:
  std::vector<TensorSpec> Outputs() const override { return {{DType::kUint8, {2}}}; }
  bool reads_file() const override { return true; }
  absl::Status Run(CpuSample& sample) const override {
    FEEDLINE_ASSIGN(std::byte* const out, sample.Allocate(0, {2}));
    return sample.InputFile().Read(sample.id().index * 251'000'010, {out, 2});
  }
};

TEST(Executor, ReadsOnlyThePartOfAFileThatItsConsumerAsksFor) {
  const auto file = std::make_shared<HugeFile>();
  VerifiedGraph graph{.outputs = {1}};
  graph.Add({.kind = OperatorKind::kSource, .op = std::make_shared<HugeFileSource>(file)}, false);
  graph.Add({.op = std::make_shared<Clip>(), .inputs = {0}}, false);
  Runtime runtime(2, 1 << 20);
  HeapSlots slots(runtime.budget);
  const std::atomic<bool> cancelled = false;
  const auto run = [&](const Plan& plan) {
    const Schedule schedule = *Schedule::Create(plan.readers, 3, LastBatch::kPartial, 0);
    return (*Executor::Create(plan, runtime, slots, {3}))
        ->Run(schedule.StepAt(schedule.start()), {cancelled});
  };

  const BatchResult clips = run(Lower(graph));
  ASSERT_EQ(clips.status, absl::OkStatus());
  const auto* const bytes = reinterpret_cast<const uint8_t*>(clips.outputs[0].slot->data());
  EXPECT_THAT(std::vector(bytes, bytes + 6), ElementsAre(0, 1, 10, 11, 20, 21));
  EXPECT_EQ(file->bytes_read, 6);

  // If the client wants the bytes too, all of them would have to be read.
  graph.outputs.push_back(0);
  EXPECT_FALSE(run(Lower(graph)).status.ok());
}

TEST(ThreadPool, SharesTimeAndNotTurns) {
  static std::chrono::steady_clock::time_point now;
  ThreadPool pool(1, 0, [] { return now; });
  ThreadPool::Account costly;
  ThreadPool::Account cheap;
  std::latch both_queued(1);
  std::string order;
  const auto work = [&](char letter, int milliseconds) {
    both_queued.wait();
    order += letter;
    now += std::chrono::milliseconds(milliseconds);
  };
  pool.ParallelFor(
      costly, 0, 20, [&](int, int) { work('L', 4); },
      [&] {
        pool.ParallelFor(
            cheap, 0, 16, [&](int, int) { work('s', 1); }, [&] { both_queued.count_down(); });
      });
  EXPECT_EQ(order.size(), 36);
  EXPECT_THAT(order.substr(0, 20), ::testing::HasSubstr("LssssLssssL"));
}

TEST(ThreadPool, RunsTheLowestPriorityOfAnAccountFirst) {
  ThreadPool pool(1);
  ThreadPool::Account account;
  std::latch both_queued(1);
  std::string order;
  const auto work = [&](char letter) {
    both_queued.wait();
    order += letter;
  };
  pool.ParallelFor(
      account, 5, 4, [&](int, int) { work('5'); },
      [&] {
        pool.ParallelFor(
            account, -1, 3, [&](int, int) { work('-'); }, [&] { both_queued.count_down(); });
      });
  EXPECT_THAT(order, ::testing::AnyOf("---5555", "5---555"));
}

}  // namespace
}  // namespace feedline::engine
