// The compiler vectorises these loops for each target. Each works on a copy of its job, which no
// store can change.
#include <algorithm>
#include <cstring>

#include "ops/framework/cancellation.h"
#include "ops/pillow/pixel_jobs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pillow/pixel_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

// Calls `compute` for each item below `count`. No item may read what another writes.
template <typename Compute>
HWY_INLINE void ForEachItem(int64_t count, Compute compute) {
  constexpr int64_t kPiece = CancellationCheck::kStepsBetweenChecks;
  for (int64_t begin = 0; begin < count && (begin == 0 || !IsCancelled()); begin += kPiece) {
    const int64_t end = std::min(count, begin + kPiece);
#if HWY_COMPILER_GCC_ACTUAL
#pragma GCC ivdep
#endif
    for (int64_t item = begin; item < end; ++item) compute(item);
  }
}

// Blurs `count` values from `first` on, none of which is near the ends of the axis.
template <int kRadius>
HWY_INLINE void BlurInner(const pillow::BoxBlurJob& given, int64_t first, int64_t count) {
  ForEachItem(count, [job = given, step = given.Step(), first](int64_t i) {
    const uint8_t* const middle = job.input + first + i;
    uint32_t sum = 0;
    for (int offset = -kRadius; offset <= kRadius; ++offset) sum += middle[offset * step];
    job.output[first + i] =
        job.Average(sum, middle[-(kRadius + 1) * step] + middle[(kRadius + 1) * step]);
  });
}

}  // namespace

HWY_FLATTEN void GrayOnTarget(const pillow::GrayJob& given) {
  if (given.in_channels == 1 || given.out_channels == 3) {
    return ForEachItem(given.pixels, [job = given](int64_t i) { job.Compute(i); });
  }
  ForEachItem(given.pixels, [job = given](int64_t i) {
    job.output[i] = static_cast<uint8_t>(job.luma.Of(job.input + 3 * i));
  });
}

HWY_FLATTEN void SaturateOnTarget(const pillow::SaturationJob& given) {
  ForEachItem(given.pixels, [job = given](int64_t i) { job.Compute(i); });
}

HWY_FLATTEN void TurnHueOnTarget(const pillow::HueJob& given) {
  if (given.as_tensor)
    return ForEachItem(given.pixels, [job = given](int64_t i) { job.TurnInFloats(i); });
  ForEachItem(given.pixels, [job = given](int64_t i) { job.TurnInBytes(i); });
}

HWY_FLATTEN void SharpenOnTarget(const pillow::SharpnessJob& given) {
  const pillow::Extents image = given.image;
  const int64_t row = image.RowBytes();
  if (image.height < 3 || image.width < 3) {
    std::memcpy(given.output, given.input, image.Bytes());
    return;
  }
  // This treats the inner rows as one long row. The loop after it puts their ends right.
  const int64_t margin = row + image.channels;
  ForEachItem(image.Bytes() - 2 * margin,
              [job = given, margin](int64_t i) { job.output[margin + i] = job.Inner(margin + i); });
  const auto keep = [&](int64_t first, int64_t count) {
    std::memcpy(given.output + first, given.input + first, count);
  };
  keep(0, row);
  for (int64_t y = 1; y < image.height; ++y) keep(y * row - image.channels, 2 * image.channels);
  keep(image.Bytes() - row, row);
}

HWY_FLATTEN void BoxBlurOnTarget(const pillow::BoxBlurJob& job) {
  // A line is a row, or the whole image if the blur goes down the columns.
  const int64_t length = job.along_rows ? job.image.RowBytes() : job.image.Bytes();
  const int64_t margin = (job.radius + 1) * job.Step();
  const int64_t inner = job.radius > 1 ? 0 : std::max<int64_t>(0, length - 2 * margin);
  CancellationCheck cancellation;
  for (int64_t line = 0; line < job.Items() && !cancellation.ShouldStop(inner); line += length) {
    job.radius == 0 ? BlurInner<0>(job, line + margin, inner)
                    : BlurInner<1>(job, line + margin, inner);
    for (int64_t i = 0; i < length - inner && !cancellation.ShouldStop(job.radius + 1); ++i)
      job.Compute(line + (i < margin ? i : i + inner));
  }
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(GrayOnTarget);
HWY_EXPORT(SaturateOnTarget);
HWY_EXPORT(TurnHueOnTarget);
HWY_EXPORT(SharpenOnTarget);
HWY_EXPORT(BoxBlurOnTarget);

void pillow::GrayJob::RunOnCpu() const { HWY_DYNAMIC_DISPATCH(GrayOnTarget)(*this); }
void pillow::SaturationJob::RunOnCpu() const { HWY_DYNAMIC_DISPATCH(SaturateOnTarget)(*this); }
void pillow::HueJob::RunOnCpu() const { HWY_DYNAMIC_DISPATCH(TurnHueOnTarget)(*this); }
void pillow::SharpnessJob::RunOnCpu() const { HWY_DYNAMIC_DISPATCH(SharpenOnTarget)(*this); }
void pillow::BoxBlurJob::RunOnCpu() const { HWY_DYNAMIC_DISPATCH(BoxBlurOnTarget)(*this); }

}  // namespace feedline::engine
#endif
