// Decoders and jobs stop when their task is cancelled, and leave nothing wrong behind.
#include <gtest/gtest.h>

#include <string>

#include "core/base/task.h"
#include "ops/audio/resample.h"
#include "ops/audio/signal_jobs.h"
#include "ops/audio/sound_file.h"
#include "ops/color/color_job.h"
#include "ops/image/window_job.h"
#include "ops/statistics/statistics_jobs.h"
#include "ops/tensor/region_job.h"
#include "tests/support/decoding.h"
#include "tests/support/jpeg.h"
#include "tests/support/png.h"

namespace feedline::engine {
namespace {

using feedline::testing::DecodeWith;
using feedline::testing::NoiseJpeg;

// Makes the thread's task one that is cancelled after it has been asked so many times.
class CancelledAfter {
 public:
  explicit CancelledAfter(int checks)
      : checks_left_(checks), task_{[this] { return --checks_left_ < 0; }}, scope_(task_) {}

 private:
  int checks_left_;
  const Task task_;
  const ScopedTask scope_;
};

TEST(Cancellation, TheSeekIndexNeverTakesACancelledFileForDamaged) {
  std::mt19937 random(1);
  const std::vector<uint8_t> file = NoiseJpeg({.height = 400, .width = 400}, random);
  const DecodeOptions options{{0, 0, 400, 400}};
  const feedline::testing::Decoded expected = DecodeWith(file, options, nullptr);
  for (int checks = 0;; ++checks) {
    jpeg::SeekIndex index(1 << 20);
    const absl::Status status = [&] {
      const CancelledAfter task(checks);
      return DecodeWith(file, options, &index).status;
    }();
    ASSERT_TRUE(DecodeWith(file, options, &index) == expected) << checks;
    ASSERT_EQ(index.usage().decodes[jpeg::SeekIndex::kByLibrary], 0) << checks;
    if (absl::IsCancelled(status)) continue;
    EXPECT_TRUE(status.ok()) << status;
    EXPECT_GT(checks, 5);
    break;
  }
}

TEST(Cancellation, ACancelledSurveyGivesNoVerdictOnTheFile) {
  std::mt19937 random(1);
  const std::vector<uint8_t> file = NoiseJpeg({.height = 400, .width = 400}, random);
  MemoryBudget budget(1 << 30);
  const CancelledAfter task(0);
  const auto map = jpeg::FileMap::Survey(**ImageReader::Open(file), file, true, budget);
  EXPECT_TRUE(absl::IsCancelled(map.status())) << map.status();
}

TEST(Cancellation, ImageDecodersStopBetweenRows) {
  std::mt19937 random(1);
  const std::string header = "P5 64 48 255\n";
  std::vector<uint8_t> grey(header.begin(), header.end());
  grey.resize(grey.size() + size_t{64} * 48);
  for (const std::vector<uint8_t>& file :
       {grey, NoiseJpeg({}, random), NoiseJpeg({.progressive = true}, random),
        feedline::testing::NoisePng({}, random)}) {
    const CancelledAfter task(2);
    const absl::Status status = DecodeWith(file, {{0, 0, 64, 48}}, nullptr).status;
    EXPECT_TRUE(absl::IsCancelled(status)) << status;
  }
}

TEST(Cancellation, DecodingAndResamplingASoundStop) {
  // This is an AU file with 2^20 samples of 8 bits, at 8,192 Hz in one channel.
  std::vector<uint8_t> file = {'.', 's', 'n', 'd', 0, 0, 0,  24, 0, 16, 0, 0,
                               0,   0,   0,   2,   0, 0, 32, 0,  0, 0,  0, 1};
  std::vector<float> sound(1 << 20);
  file.resize(file.size() + sound.size());
  const SoundStreamOr stream = OpenSoundFile(file, {});
  ASSERT_TRUE(stream.ok()) << stream.status();
  MemoryBudget budget(1 << 30);
  std::vector<float> resampled(sound.size() / 2);
  const CancelledAfter task(2);
  EXPECT_TRUE(absl::IsCancelled((*stream)->Read(DType::kFloat32, sound.data())));
  EXPECT_TRUE(absl::IsCancelled(Resample(sound, 1, 0.5, 50, budget, resampled)));
}

TEST(Cancellation, JobsThatPassOverATensorStopBeforeItsEnd) {
  constexpr int64_t kSide = 512;
  constexpr int64_t kCount = kSide * kSide;
  const std::vector<float> input(kCount, 1);
  std::vector<float> output(kCount);
  const auto reaches_end = [&](const auto& run, int checks) {
    output.back() = -7;
    const CancelledAfter task(checks);
    run();
    return output.back() != -7;
  };
  const auto stops_only_if_cancelled = [&](const auto& run) {
    return reaches_end(run, INT32_MAX) && !reaches_end(run, 0);
  };
  const auto job_stops = [&](const auto& job) {
    return stops_only_if_cancelled([&] { job.RunOnCpu(); });
  };
  constexpr DType kFloat = DType::kFloat32;
  const float* const in = input.data();
  float* const out = output.data();
  const Fold rows = FoldOf(Shape{kSide, kSide}, 2);
  const ImageGeometry image{kSide, kSide, 1};
  const MelJob::Band band{0, 1, 0};
  EXPECT_TRUE(job_stops(ColorJob{in, out, kFloat, kFloat, kCount, 1, 1}));
  EXPECT_TRUE(job_stops(DecibelJob{in, out, kCount, nullptr, 1, 1, 1}));
  EXPECT_TRUE(job_stops(MelJob{in, out, kCount, 1, 1, 1, &band, in}));
  EXPECT_TRUE(job_stops(PreemphasisJob{in, out, DType::kInt32, kFloat, kCount}));
  EXPECT_TRUE(job_stops(NormalizeJob{in, out, kFloat, kFloat, rows}));
  EXPECT_TRUE(job_stops(ReduceJob{.input = in,
                                  .in_type = kFloat,
                                  .fold = rows,
                                  .output = out + kCount - kSide,
                                  .out_type = kFloat}));
  EXPECT_TRUE(job_stops(WindowJob{in, out, DType::kInt32, kFloat, image, image}));
  EXPECT_TRUE(
      stops_only_if_cancelled([&] { ConvertRun(in, DType::kInt32, 0, out, kFloat, 0, kCount); }));
}

}  // namespace
}  // namespace feedline::engine
