// The CPU kernels against plain per-pixel code, on every instruction set that this machine has.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "ops/color/color_job.h"
#include "ops/filter/axis_filter_job.h"
#include "ops/filter/filter_job.h"
#include "ops/image/resize/resize_axis_job.h"
#include "ops/image/resize/resize_job.h"
#include "ops/image/resize/resize_table.h"
#include "ops/image/window_job.h"
#include "ops/math/program.h"
#include "ops/random/normal.h"
#include "ops/warp/warp_job.h"
#include "tests/support/simd_targets.h"

namespace feedline::engine {
namespace {

using feedline::testing::OnEachTarget;
using Bytes = std::vector<uint8_t>;

class Random {
 public:
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  bool Coin() { return Between(0, 1) == 1; }
  // Exactly sized, so that ASan sees any read past the end.
  Bytes Noise(size_t size) {
    Bytes bytes(size);
    for (uint8_t& byte : bytes) byte = engine_();
    return bytes;
  }

 private:
  std::mt19937 engine_{7};
};

template <typename Job>
Bytes OutputOf(const Job& job) {
  return Bytes(job.out.Slices() * job.out.Pixels() * job.out.channels * SizeOf(job.out_type), 0xAB);
}

// A job that needs scratch memory gets exactly what it asks for, full of garbage.
template <typename Job>
void RunOnCpu(const Job& job) {
  if constexpr (requires { job.CpuScratchBytes(); }) {
    Bytes scratch(job.CpuScratchBytes(), 0xFF);
    job.RunOnCpu(scratch.data());
  } else {
    job.RunOnCpu();
  }
}

template <typename Job>
Bytes Result(Job job) {
  Bytes out = OutputOf(job);
  job.output = out.data();
  RunOnCpu(job);
  return out;
}

Bytes ResultByPixel(WindowJob job) {
  Bytes out = OutputOf(job);
  job.output = out.data();
  for (int64_t item = 0; item < job.Items(); ++item) job.Compute(item);
  return out;
}

ResizeJob RandomResize(Random& random, Filter filter) {
  ResizeJob job{.in_type = DType::kUint8, .out_type = DType::kUint8};
  const int64_t channels = random.Between(1, 5);
  job.in = {random.Between(1, 90), random.Between(1, 90), channels};
  job.out = {random.Between(1, 90), random.Between(1, 90), channels};
  const auto axis = [&](int64_t in, int64_t out) {
    double start = static_cast<double>(random.Between(0, in - 1)) - 0.3;
    auto end = static_cast<double>(in);
    if (random.Coin()) std::swap(start, end);
    return ResizeAxis::Map(start, end, out, filter, random.Between(0, 3) > 0);
  };
  job.y = axis(job.in.height, job.out.height);
  job.x = axis(job.in.width, job.out.width);
  return job;
}

// One output value of one pass of the fixed-point resize.
uint8_t Filtered(const ResizeTable& table, int64_t index, const uint8_t* line, int64_t stride) {
  int sum = 1 << (ResizeTable::kFractionBits - 1);
  for (int tap = 0; tap < table.taps; ++tap) {
    sum += table.fixed[index * table.pairs * 2 + tap] * line[(table.first[index] + tap) * stride];
  }
  return std::clamp(sum >> ResizeTable::kFractionBits, 0, 255);
}

Bytes ResizeInIntegers(const ResizeJob& job) {
  const auto down = ResizeTableJob::For(job.y, job.in.height, job.out.height);
  const auto across = ResizeTableJob::For(job.x, job.in.width, job.out.width);
  Bytes memory(ResizeTable::Bytes(down) + ResizeTable::Bytes(across));
  const ResizeTable rows(down, memory.data());
  const ResizeTable columns(across, memory.data() + ResizeTable::Bytes(down));
  const int64_t channels = job.in.channels;
  Bytes line(job.in.width * channels);
  Bytes out;
  for (int64_t y = 0; y < job.out.height; ++y) {
    for (int64_t i = 0; i < std::ssize(line); ++i) {
      line[i] = Filtered(rows, y, static_cast<const uint8_t*>(job.input) + i, std::ssize(line));
    }
    for (int64_t i = 0; i < job.out.width * channels; ++i) {
      out.push_back(Filtered(columns, i / channels, &line[i % channels], channels));
    }
  }
  return out;
}

TEST(Resize, GivesTheSameBytesOnEveryTarget) {
  OnEachTarget([] {
    Random random;
    for (int trial = 0; trial < 300; ++trial) {
      ResizeJob job = RandomResize(random, static_cast<Filter>(trial % 6));
      const Bytes input = random.Noise(job.in.Pixels() * job.in.channels);
      job.input = input.data();
      ASSERT_EQ(Result(job), ResizeInIntegers(job)) << "trial " << trial;
    }
  });
}

// Builds a table one entry at a time, and points the job at it.
struct PlainTable {
  explicit PlainTable(ResizeTableJob& job)
      : first(job.count), weights(job.count * job.taps), fixed(job.count * job.fixed_taps) {
    job.first = first.data();
    job.weights = weights.data();
    job.fixed = fixed.data();
    for (int64_t item = 0; item < job.Items(); ++item) job.Compute(item);
  }

  std::vector<int32_t> first;
  std::vector<float> weights;
  std::vector<int16_t> fixed;
};

TEST(Resize, TablesHaveTheBitsOfOneEntryAtATime) {
  OnEachTarget([] {
    Random random;
    for (int trial = 0; trial < 1000; ++trial) {
      const int64_t in = random.Between(1, trial % 10 == 0 ? 5000 : 500);
      const int64_t out = random.Between(1, 300);
      double start = trial % 3 == 0 ? 0 : static_cast<double>(random.Between(-40, in)) / 3;
      auto end = static_cast<double>(in + (trial % 3 == 0 ? 0 : random.Between(0, 20)));
      if (random.Coin()) std::swap(start, end);
      const Filter filter =
          std::array{Filter::kLinear, Filter::kTriangular, Filter::kCubic}[random.Between(0, 2)];
      const ResizeAxis axis = ResizeAxis::Map(start, end, out, filter, random.Between(0, 3) > 0);
      const int64_t skipped = random.Between(0, out / 4);
      ResizeTableJob job = ResizeTableJob::For(axis, in, out - skipped, skipped);
      Bytes memory(ResizeTable::Bytes(job));
      const ResizeTable table(job, memory.data());
      const PlainTable plain(job);
      ASSERT_TRUE(std::ranges::equal(table.first, plain.first)) << "trial " << trial;
      ASSERT_TRUE(std::ranges::equal(table.weights, plain.weights)) << "trial " << trial;
      ASSERT_TRUE(std::ranges::equal(table.fixed, plain.fixed)) << "trial " << trial;
    }
  });
}

TEST(Resize, KeepsAFlatImageFlatAtAnyScale) {
  for (const int64_t width : {1, 3, 1000, 20000}) {
    for (int filter = 0; filter < 6; ++filter) {
      const Bytes input(2 * width, 255);
      const ResizeJob job{
          input.data(),
          nullptr,
          DType::kUint8,
          DType::kUint8,
          {2, width, 1},
          {5, 7, 1},
          ResizeAxis::Map(0, 2, 5, static_cast<Filter>(filter), true),
          ResizeAxis::Map(0, static_cast<double>(width), 7, static_cast<Filter>(filter), true)};
      EXPECT_EQ(Result(job), Bytes(35, 255)) << width << " " << filter;
    }
  }
}

TEST(Expression, TilesGiveTheBytesOfOneElementAtATime) {
  OnEachTarget([] {
    Random random;
    for (int trial = 0; trial < 1500; ++trial) {
      // Integer inputs, since which NaN a float operation gives is not defined.
      const auto integer = [&] { return static_cast<DType>(random.Between(0, 7)); };
      const DType types[] = {integer(), integer()};
      const auto primitive = static_cast<Primitive>(trial % static_cast<int>(Primitive::kSqrt));
      const bool in_floats = primitive < Primitive::kAnd && random.Coin();
      Program program;
      for (const int i : {0, 1}) program.Load(i, types[i]);
      const int result = program.Apply(primitive, 0, 1, in_floats ? DType::kFloat32 : integer());
      const DType out = integer();
      program.Finish(program.As(result, out, /*saturate=*/in_floats || random.Coin()));

      ExpressionJob job{.program = program.steps().data(),
                        .length = static_cast<int>(program.steps().size()),
                        .rank = 3};
      job.count = 1;
      for (int axis = 0; axis < 3; ++axis) job.count *= job.extents[axis] = random.Between(1, 14);
      job.repeated[1] = random.Between(0, 7);
      const Bytes inputs[] = {random.Noise(job.count * SizeOf(types[0])),
                              random.Noise((job.IndexIn(1, job.count - 1) + 1) * SizeOf(types[1]))};
      Bytes outputs[2] = {Bytes(job.count * SizeOf(out)), Bytes(job.count * SizeOf(out))};
      int flags[2] = {};
      for (const int i : {0, 1}) job.inputs[i] = inputs[i].data();
      for (const int i : {0, 1}) {
        job.output = outputs[i].data();
        job.divided_by_zero = &flags[i];
        if (i == 0) job.RunOnCpu();
        for (int64_t item = 0; i == 1 && item < job.count; ++item) job.Compute(item);
      }
      ASSERT_EQ(outputs[0], outputs[1]) << "trial " << trial;
      ASSERT_EQ(flags[0], flags[1]);
    }
  });
}

// Of numbers from 0 to 255.
Bytes NoiseOf(DType dtype, int64_t count, Random& random) {
  Bytes bytes(count * SizeOf(dtype));
  for (int64_t i = 0; i < count; ++i) StoreFrom(random.Between(0, 255), bytes.data(), dtype, i);
  return bytes;
}

TEST(Window, EveryFastPathGivesThePlainCodesBytes) {
  OnEachTarget([] {
    Random random;
    std::set<DType> vectorised;
    for (int trial = 0; trial < 1500; ++trial) {
      constexpr DType kOutputs[] = {DType::kFloat32, DType::kFloat16, DType::kUint8, DType::kInt16,
                                    DType::kBFloat16};
      WindowJob job{.in_type = trial % 7 == 0   ? DType::kInt16
                               : trial % 7 == 1 ? DType::kFloat32
                                                : DType::kUint8,
                    .out_type = kOutputs[random.Between(0, 4)]};
      const int64_t channels = trial % 3 > 0 ? 3 : random.Between(1, 4);
      job.in = {random.Between(1, 20), random.Between(1, 70), channels, trial % 5 == 0};
      job.out = {random.Between(1, job.in.height), random.Between(1, job.in.width), channels,
                 job.in.planar};
      job.x = random.Between(0, job.in.width - job.out.width);
      job.y = random.Between(0, job.in.height - job.out.height);
      if (trial % 13 < 4) {
        job.x -= random.Between(0, 9);
        job.y -= random.Between(0, 3);
        job.out.width += random.Between(0, 20);
        job.out.height += random.Between(0, 5);
      }
      if (trial % 4 == 0) {
        job.in.frames = job.out.frames = random.Between(1, 2);
        job.in.depth = random.Between(1, 3);
        job.out.depth = random.Between(1, 3);
        job.z = random.Between(-1, 1);
        job.flip_z = random.Coin();
        job.in.channels_outermost = job.out.channels_outermost = job.in.planar && random.Coin();
      }
      job.flip_x = random.Coin();
      job.flip_y = random.Coin();
      job.normalize = random.Between(0, 3) > 0;
      if (job.normalize) {
        job.out.planar = random.Coin();
        job.out.channels += trial % 11 == 0 ? 1 : 0;
        job.mean = {4, {123.675F, 116.28F, 103.53F, 7}};
        job.scale = {4, {1 / 58.395F, 1 / 57.12F, 1 / 57.375F, 3}};
        job.shift = 0.3F;
      }
      job.fill = {random.Coin() ? 1 : static_cast<int>(job.out.channels), {9, 8, 7, 6, 5}};
      const Bytes input =
          NoiseOf(job.in_type, job.in.Slices() * job.in.Pixels() * channels, random);
      job.input = input.data();
      Bytes expected = ResultByPixel(job);
      ASSERT_EQ(Result(job), expected) << "trial " << trial;
      job.output = expected.data();
      if (NormalizeRgb(job)) vectorised.insert(job.out_type);
    }
    EXPECT_EQ(vectorised.size(), SimdTargetName() == "SSSE3" ? 2 : 3);
  });
}

DType CommonType(Random& random) {
  return std::array{DType::kUint8, DType::kUint8, DType::kFloat32,
                    DType::kInt16}[random.Between(0, 3)];
}

template <typename Job>
bool AgreesWithCompute(Job job, int64_t elements) {
  Bytes fast(elements * SizeOf(job.out_type));
  Bytes plain = fast;
  job.output = fast.data();
  RunOnCpu(job);
  job.output = plain.data();
  for (int64_t item = 0; item < job.Items(); ++item) job.Compute(item);
  return fast == plain;
}

TEST(ColorJob, EveryTargetGivesThePlainCodesBytes) {
  OnEachTarget([] {
    Random random;
    for (int trial = 0; trial < 1000; ++trial) {
      ColorJob job{.in_type = CommonType(random),
                   .out_type = CommonType(random),
                   .pixels = random.Between(0, 140),
                   .in_channels = random.Coin() ? 1 : 3,
                   .out_channels = random.Coin() ? 1 : 3};
      const float unit = trial % 10 == 0 ? 1e12F : 0.01F;
      for (int c = 0; c < 3; ++c) {
        for (float& weight : job.matrix[c])
          weight = static_cast<float>(random.Between(-99, 150)) * unit;
        job.offset[c] = static_cast<float>(random.Between(-99, 99));
      }
      const Bytes input = NoiseOf(job.in_type, job.pixels * job.in_channels, random);
      job.input = input.data();
      ASSERT_TRUE(AgreesWithCompute(job, job.pixels * job.out_channels)) << trial;
    }
  });
}

TEST(AxisFilterJob, EveryTargetGivesThePlainCodesBytes) {
  OnEachTarget([] {
    Random random;
    const float weights[] = {0.4F, 0.2F, 0.07F, 0.02F, 0.007F, 0.003F};
    for (int trial = 0; trial < 200; ++trial) {
      AxisFilterJob job{.in_type = CommonType(random),
                        .out_type = CommonType(random),
                        .outer = random.Between(1, 2),
                        .extent = random.Between(0, 80),
                        .inner = random.Between(1, trial % 10 == 0 ? 600 : 5),
                        .weights = weights,
                        .radius = static_cast<int>(random.Between(0, 5))};
      const Bytes input = NoiseOf(job.in_type, job.Items(), random);
      job.input = input.data();
      ASSERT_TRUE(AgreesWithCompute(job, job.Items())) << trial;
    }
  });
}

TEST(ResizeAxisJob, EveryTargetGivesThePlainCodesBytes) {
  OnEachTarget([] {
    Random random;
    for (int trial = 0; trial < 200; ++trial) {
      ResizeAxisJob job{.in_type = CommonType(random),
                        .out_type = CommonType(random),
                        .outer = random.Between(1, 20),
                        .in_extent = random.Between(1, 40),
                        .out_extent = random.Between(1, 40),
                        .inner = random.Between(1, trial % 4 == 0 ? 40 : 4)};
      job.axis = ResizeAxis::Map(0, static_cast<double>(job.in_extent), job.out_extent,
                                 static_cast<Filter>(trial % 3), random.Coin());
      const Bytes input = NoiseOf(job.in_type, job.outer * job.in_extent * job.inner, random);
      job.input = input.data();
      ResizePassJob plain{job, ResizeTableJob::For(job.axis, job.in_extent, job.out_extent)};
      const PlainTable table(plain.table);
      Bytes expected(plain.Items() * SizeOf(job.out_type));
      Bytes actual = expected;
      plain.pass.output = expected.data();
      for (int64_t item = 0; item < plain.Items(); ++item) plain.Compute(item);
      job.output = actual.data();
      RunOnCpu(job);
      ASSERT_EQ(actual, expected) << trial;
    }
  });
}

Grid RandomGrid(Random& random, bool is_volume) {
  return {random.Between(1, 2), is_volume ? random.Between(1, 3) : 1, random.Between(1, 9),
          random.Between(1, random.Between(0, 9) == 0 ? 600 : 40), random.Between(1, 5)};
}

TEST(WarpJob, EveryTargetGivesThePlainCodesBytes) {
  OnEachTarget([] {
    Random random;
    for (int trial = 0; trial < 400; ++trial) {
      WarpJob job{.in_type = CommonType(random),
                  .is_volume = trial % 9 == 0,
                  .linear = random.Coin(),
                  .fills = random.Coin(),
                  .fill = 77};
      job.out_type = trial % 5 == 0 ? DType::kFloat32 : job.in_type;
      job.in = job.out = RandomGrid(random, job.is_volume);
      job.out.width += random.Between(0, 9);
      for (int i = 0; i < 12; ++i) {
        const double spread = i % 4 == 3 ? 4 : trial % 20 == 0 ? 1e12 : 0.4;
        job.matrix[i / 4][i % 4] =
            (i % 5 == 0 ? 1 : 0) + static_cast<double>(random.Between(-99, 99)) / 99 * spread;
      }
      const Bytes input = NoiseOf(job.in_type, job.in.Points() * job.in.channels, random);
      job.input = input.data();
      ASSERT_TRUE(AgreesWithCompute(job, job.out.Points() * job.out.channels)) << trial;
    }
  });
}

TEST(FilterJob, EveryTargetGivesThePlainCodesBytes) {
  OnEachTarget([] {
    Random random;
    std::vector<float> kernel(size_t{5} * 5 * 5);
    for (float& weight : kernel) weight = static_cast<float>(random.Between(-20, 40)) / 100;
    for (int trial = 0; trial < 150; ++trial) {
      FilterJob job{.in_type = CommonType(random),
                    .out_type = CommonType(random),
                    .kernel = kernel.data(),
                    .kernel_type = DType::kFloat32,
                    .border = static_cast<Border>(trial % 5)};
      job.in = job.out = RandomGrid(random, trial % 7 == 0);
      for (int axis = 0; axis < 3; ++axis) {
        job.size[axis] = random.Between(1, axis == 0 ? 2 : 5);
        job.anchor[axis] = random.Between(0, job.size[axis] - 1);
      }
      const Bytes input = NoiseOf(job.in_type, job.Items(), random);
      job.input = input.data();
      ASSERT_TRUE(AgreesWithCompute(job, job.Items())) << trial;
    }
  });
}

TEST(FillNormal, EveryTargetGivesTheStreamsOwnDraws) {
  OnEachTarget([] {
    RandomStream random(0x123456789abcdef, 3, int64_t{5} << 32 | 7);
    std::vector<float> draws(5003);
    FillNormal(random, 1, 2, draws);
    for (const float draw : draws) ASSERT_EQ(draw, static_cast<float>(1 + 2 * random.Normal()));
  });
}

}  // namespace
}  // namespace feedline::engine
