// Builds the tables of the linear filters with one entry in each lane. A lane does the operations
// of ResizeTableJob::Build in the same order, so it gets the same bits.
#include <algorithm>

#include "ops/framework/cancellation.h"
#include "ops/image/resize/resize_table_job.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/image/resize/resize_table_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::RebindToSigned<FloatTag>;
constexpr int64_t kLanes = hn::MaxLanes(FloatTag());

// Returns a tap's weight before it is normalised, as ResizeAxis::PolynomialWeight does.
HWY_INLINE hn::Vec<FloatTag> WeightOf(const ResizeAxis& axis, hn::Vec<FloatTag> offsets, int tap) {
  const FloatTag d;
  const auto place = hn::Add(offsets, hn::Set(d, static_cast<float>(tap)));
  const auto distance = hn::Abs(hn::Mul(place, hn::Set(d, axis.inverse_stretch)));
  return hn::Max(hn::Sub(hn::Set(d, 1), distance), hn::Zero(d));
}

// Builds kLanes entries from number `begin` on. None of their taps may lie outside the image.
HWY_INLINE void BuildEntries(const ResizeTableJob& job, int64_t begin) {
  const FloatTag d;
  HWY_ALIGN float floats[kLanes];
  HWY_ALIGN int32_t integers[kLanes];
  for (int64_t i = 0; i < kLanes; ++i) {
    const ResizeAxis::Reach reach = job.axis.ReachOf(job.out_first + begin + i);
    job.first[begin + i] = static_cast<int32_t>(reach.first);
    floats[i] = reach.offset;
  }
  const auto offsets = hn::Load(d, floats);
  auto total = hn::Zero(d);
  for (int tap = 0; tap < job.taps; ++tap) total = hn::Add(total, WeightOf(job.axis, offsets, tap));

  constexpr int kOne = 1 << ResizeTableJob::kFractionBits;
  auto running = hn::Zero(d);
  auto given = hn::Zero(IntTag());
  for (int tap = 0; tap < job.taps; ++tap) {
    const auto weight = hn::Div(WeightOf(job.axis, offsets, tap), total);
    running = hn::Add(running, weight);
    const auto due = tap + 1 == job.taps ? hn::Set(IntTag(), kOne)
                                         : hn::NearestInt(hn::Mul(running, hn::Set(d, kOne)));
    hn::Store(weight, d, floats);
    hn::Store(hn::Sub(due, given), IntTag(), integers);
    given = due;
    for (int64_t i = 0; i < kLanes; ++i) {
      job.weights[(begin + i) * job.taps + tap] = floats[i];
      job.fixed[(begin + i) * job.fixed_taps + tap] = static_cast<int16_t>(integers[i]);
    }
  }
}

}  // namespace

bool BuildLinearEntriesOnTarget(const ResizeTableJob& original, int64_t begin, int64_t end) {
  if (end - begin < kLanes) return false;
  const ResizeTableJob job = original;  // No store can change a copy, so it stays in registers.
  CancellationCheck cancellation;
  for (; begin < end && !cancellation.ShouldStop(kLanes * job.taps); begin += kLanes)
    BuildEntries(job, std::min(begin, end - kLanes));  // The last vector overlaps the one before.
  return true;
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(BuildLinearEntriesOnTarget);

bool BuildLinearEntries(const ResizeTableJob& job, int64_t begin, int64_t end) {
  const bool is_linear =
      job.axis.filter == Filter::kLinear || job.axis.filter == Filter::kTriangular;
  return is_linear && job.is_zeroed && job.alignment == 1 && !job.reversed &&
         HWY_DYNAMIC_DISPATCH(BuildLinearEntriesOnTarget)(job, begin, end);
}

}  // namespace feedline::engine
#endif
