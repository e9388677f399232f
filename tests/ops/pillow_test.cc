// On every instruction set, the vectorised forms of the jobs in ops/pillow give the bytes of their
// per-item forms, which the GPU runs. The tests in tests/e2e/torch compare those with Pillow.
#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "ops/pillow/pixel_jobs.h"
#include "ops/pillow/resample_job.h"
#include "ops/pillow/resample_table.h"
#include "ops/pillow/warp_job.h"
#include "tests/support/simd_targets.h"

namespace feedline::engine::pillow {
namespace {

class PillowKernels : public ::testing::Test {
 protected:
  static constexpr int kRounds = 40;

  int64_t Between(int64_t least, int64_t most) {
    return std::uniform_int_distribution<int64_t>(least, most)(random_);
  }
  double Around(double middle, double spread) {
    return std::uniform_real_distribution<double>(middle - spread, middle + spread)(random_);
  }

  // Makes the input of the next jobs. It has no spare byte, so that a sanitizer sees an overrun.
  Extents NewImage(int64_t channels) {
    const Extents image{Between(1, 80), Between(1, 80), channels};
    input_ = std::vector<uint8_t>(image.Bytes());
    for (uint8_t& value : input_) value = static_cast<uint8_t>(random_());
    return image;
  }

  template <typename Job>
  void ExpectFormsAgree(Job job, int64_t output_bytes) {
    std::vector<uint8_t> expected(output_bytes);
    job.input = input_.data();
    job.output = expected.data();
    for (int64_t item = 0; item < job.Items(); ++item) job.Compute(item);
    testing::OnEachTarget([&] {
      std::vector<uint8_t> actual(output_bytes, 0xAB);
      job.output = actual.data();
      if constexpr (requires { job.CpuScratchBytes(); }) {
        std::vector<uint8_t> scratch(job.CpuScratchBytes(), 0xFF);
        job.RunOnCpu(scratch.data());
      } else {
        job.RunOnCpu();
      }
      EXPECT_EQ(actual, expected);
    });
  }

 private:
  std::mt19937 random_{1};
  std::vector<uint8_t> input_;
};

TEST_F(PillowKernels, ResampleAlike) {
  for (int round = 0; round < kRounds; ++round) {
    const Extents in = NewImage(round % 5 == 0 ? 1 : 3);
    ResampleJob job{.in_stride = in.RowBytes(), .in_width = in.width, .out = in};
    job.along_rows = Between(0, 1) == 1;
    int64_t& extent = job.along_rows ? job.out.width : job.out.height;
    const ResampleAxis axis(extent, Between(1, 80), static_cast<Interpolation>(round % 6), true);
    extent = axis.out_extent();
    const ResampleAxis::Table table = axis.TableOf({0, extent});
    job.out_stride = job.out.RowBytes();
    job.taps = table.taps;
    job.first = table.first.data();
    job.weights = table.weights.data();
    ExpectFormsAgree(job, job.out.Bytes());
  }
}

TEST_F(PillowKernels, WarpAlike) {
  for (int round = 0; round < 2 * kRounds; ++round) {
    const Extents in = NewImage(3);
    const Homography maps[] = {
        {.b = Around(0, 1), .c = Around(0, 9)},
        {.d = Around(0, 1), .f = Around(0, 9)},
        {Around(1, 1), Around(0, 1), Around(0, 9), Around(0, 1), Around(1, 1), Around(0, 9)},
        {.a = Around(1, 0.5), .g = Around(0, 0.05), .h = Around(0, 0.05)}};
    const WarpJob job{.in = in,
                      .out = {Between(1, 40), Between(1, 140), 3},
                      .map = maps[round % 4],
                      .interpolation = static_cast<Interpolation>(Between(1, 2)),
                      .style = static_cast<WarpJob::Style>(Between(0, 1) * Between(1, 2)),
                      .fill = {{1, 2, 3}}};
    ExpectFormsAgree(job, job.out.Bytes());
  }
}

TEST_F(PillowKernels, ChangePixelsAlike) {
  for (int round = 0; round < kRounds; ++round) {
    const bool flag = round % 2 == 0;
    const auto factor = static_cast<float>(Around(1, 1));
    const Luma luma = Luma::For(flag);
    Extents image = NewImage(3);
    const int64_t pixels = image.Pixels();
    ExpectFormsAgree(GrayJob{nullptr, nullptr, pixels, 3, 1, luma}, pixels);
    ExpectFormsAgree(SaturationJob{nullptr, nullptr, pixels, luma, factor}, 3 * pixels);
    ExpectFormsAgree(HueJob{nullptr, nullptr, pixels, Around(0, 0.5), flag}, 3 * pixels);
    if (round % 5 == 0) image = NewImage(1);
    ExpectFormsAgree(SharpnessJob{nullptr, nullptr, image, factor}, image.Bytes());
    ExpectFormsAgree(BoxBlurJob{nullptr, nullptr, image, flag, round % 3, 3'000'000, 800'000},
                     image.Bytes());
  }
}

}  // namespace
}  // namespace feedline::engine::pillow
