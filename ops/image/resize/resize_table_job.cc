#include "ops/image/resize/resize_table_job.h"

#include <algorithm>
#include <tuple>

#include "ops/framework/work.h"
#include "ops/image/resize/resize_table.h"

namespace feedline::engine {

void ResizeTableJob::RunOnCpu() const {
  const ResizeTableJob job = *this;  // No store can change a copy, so it stays in registers.
  for (int64_t item = 0; item < job.count; ++item) {
    job.Build(item,
              [&](const ResizeAxis::Reach& reach, int tap) { return job.axis.Weight(reach, tap); });
  }
}

std::pair<int64_t, int64_t> ResizeTable::InputUsed(const ResizeTableJob& job) {
  const auto start = [&](int64_t out) {
    return std::clamp<int64_t>(job.axis.ReachOf(out).first, 0, job.in_extent - job.taps);
  };
  const auto [least, most] =
      std::minmax({start(job.out_first), start(job.out_first + job.count - 1)});
  return {least, most - least + job.taps};
}

void ResizeTable::Build(const ResizeAxis& axis, int64_t in_extent, int64_t out_extent,
                        int64_t out_first) {
  Build(ResizeTableJob::For(axis, in_extent, out_extent, out_first));
}

void ResizeTable::Build(ResizeTableJob job) {
  taps = job.taps;
  pairs = job.fixed_taps / 2;
  first.resize(job.count);
  weights.assign(job.count * job.taps, 0);
  fixed.assign(job.count * job.fixed_taps, 0);
  job.is_zeroed = true;
  job.first = first.data();
  job.weights = weights.data();
  job.fixed = fixed.data();
  job.RunOnCpu();
  std::tie(begin, end) = InputUsed(job);
  end += begin;
}

absl::Status BuildOnGpu(ResizeTableJob& job, Work& work) {
  if (!job.axis.IsPolynomial()) {
    // Only the host can give these filters the very weights that the CPU's kernels use.
    ResizeTable table;
    table.Build(job);
    job.first = const_cast<int32_t*>(work.Upload(table.first));
    job.weights = const_cast<float*>(work.Upload(table.weights));
    job.fixed = const_cast<int16_t*>(work.Upload(table.fixed));
    return absl::OkStatus();
  }
  // All three arrays lie in one piece of scratch. The one that needs most alignment comes first.
  const int64_t pairs = job.fixed_taps / 2;
  FEEDLINE_ASSIGN(void* const memory,
                  work.Scratch({job.count, pairs + 1 + job.taps}, DType::kInt32));
  job.fixed = static_cast<int16_t*>(memory);
  job.first = static_cast<int32_t*>(memory) + job.count * pairs;
  job.weights = static_cast<float*>(memory) + job.count * (pairs + 1);
  work.RunBeside(job);
  return absl::OkStatus();
}

}  // namespace feedline::engine
