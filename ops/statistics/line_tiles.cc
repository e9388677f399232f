#include "ops/statistics/line_tiles.h"

#include <algorithm>
#include <bit>

#include "ops/framework/work.h"

namespace feedline::engine {
namespace {

// Returns -1 if the fold spans no axis.
int LongestSpannedAxis(const Fold& fold) {
  int longest = -1;
  for (int axis = 0; axis < fold.rank; ++axis) {
    if (fold.IsSpanned(axis) && (longest < 0 || fold.extents[axis] > fold.extents[longest]))
      longest = axis;
  }
  return longest;
}

template <template <typename> typename Job, typename... Members>
void RunForType(Work& work, DType dtype, const Members&... members) {
  if (dtype == DType::kUint8) return work.Run(Job<uint8_t>{members...});
  if (dtype == DType::kFloat32) return work.Run(Job<float>{members...});
  work.Run(Job<void>{members...});
}

}  // namespace

LineTiling::LineTiling(const Fold& fold, int axis) : extent(axis < 0 ? 1 : fold.extents[axis]) {
  constexpr int64_t kWarp = 32;
  for (int next = axis + 1; next < fold.rank; ++next) inner *= fold.extents[next];
  lines = fold.outputs * fold.length / extent;
  width = static_cast<int>(std::min(inner, kWarp));
  // A thread should take about 32 elements, to be worth its start. A short line gets more threads
  // than that, until a warp reads adjacent elements.
  const int64_t wanted = std::max(extent / 32, std::min(extent / 4, kWarp / width));
  lanes = static_cast<int>(std::clamp<int64_t>(wanted, 1, kThreads / width));
  if (width == 1) lanes = static_cast<int>(std::bit_ceil(static_cast<unsigned>(lanes)));
  groups = kThreads / (lanes * width);
  parts = (extent - 1) / (int64_t{lanes} * kMaxSteps) + 1;
}

// Each pass shortens the longest spanned axis, until none is left.
void ReduceJob::RunOnGpu(Work& work) const {
  if (fold.outputs == 0) return;
  const int axis = LongestSpannedAxis(fold);
  const LineTiling tiling(fold, axis);
  ReduceJob rest = *this;
  rest.fold = {};
  for (int i = 0; i < fold.rank; ++i)
    rest.fold.AddAxis(i == axis ? tiling.parts : fold.extents[i], fold.IsSpanned(i));
  if (rest.fold.length == 1)
    return RunForType<ReduceLinesJob>(work, in_type, *this, tiling, nullptr);

  const absl::StatusOr<void*> totals = work.Scratch({tiling.lines, tiling.parts}, TotalType());
  if (!totals.ok()) return work.Check(totals.status());
  RunForType<ReduceLinesJob>(work, in_type, *this, tiling, *totals);
  rest.input = *totals;
  rest.in_type = TotalType();
  if (kind == Reduction::kSquares) rest.kind = Reduction::kSum;
  rest.RunOnGpu(work);
}

void NormalizeJob::RunOnGpu(Work& work) const {
  const LineTiling tiling(fold, LongestSpannedAxis(fold));
  if (out_type != DType::kFloat32) return work.Run(NormalizeLinesJob<void>{*this, tiling});
  RunForType<NormalizeLinesJob>(work, in_type, *this, tiling);
}

}  // namespace feedline::engine
