#include "ops/statistics/reduce.h"

namespace feedline::engine {

Fold FoldOf(const Shape& shape, uint32_t spanned) {
  Fold fold;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    fold.AddAxis(shape[axis], (spanned >> axis & 1) != 0);
  return fold;
}

absl::Status Reduce(ReduceJob job, Work& work) {
  constexpr int64_t kLongestForOneThread = 256;
  if (job.fold.outputs == 0) return absl::OkStatus();
  if (work.on_gpu() && job.fold.length > kLongestForOneThread) {
    ReduceJob first = job;
    first.parts = static_cast<int64_t>(std::sqrt(static_cast<double>(job.fold.length)));
    first.out_type = job.TotalType();
    first.divisor = 1;
    first.takes_root = false;
    first.averages = job.averages && first.out_type == DType::kFloat64;  // Keeps its TotalType.
    const Shape parts = {job.fold.outputs, first.parts};
    FEEDLINE_ASSIGN(first.output, work.Scratch(parts, first.out_type));
    work.Run(first);
    job.input = first.output;
    job.in_type = first.out_type;
    job.fold = FoldOf(parts, 0b10);
    job.centre = {};
    if (job.kind == Reduction::kSquares) job.kind = Reduction::kSum;
  }
  work.Run(job);
  return absl::OkStatus();
}

}  // namespace feedline::engine
