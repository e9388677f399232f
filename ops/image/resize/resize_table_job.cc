#include "ops/image/resize/resize_table_job.h"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <vector>

#include "ops/framework/work.h"
#include "ops/image/resize/resize_table.h"

namespace feedline::engine {
namespace {

// The job is a copy, which no store can change, so it stays in registers.
void BuildOneByOne(const ResizeTableJob job, int64_t begin, int64_t end) {
  CancellationCheck cancellation;
  for (int64_t item = begin; item < end && !cancellation.ShouldStop(job.axis.taps); ++item) {
    job.Build(item,
              [&](const ResizeAxis::Reach& reach, int tap) { return job.axis.Weight(reach, tap); });
  }
}

}  // namespace

void ResizeTableJob::RunOnCpu() const {
  // The taps move one way, so the entries that cross an edge of the image lie at the table's ends.
  const auto crosses_edge = [&](int64_t item) {
    const int64_t start = axis.ReachOf(out_first + item).first;
    return start < 0 || start + axis.taps > in_extent;
  };
  int64_t begin = 0;
  int64_t end = count;
  CancellationCheck cancellation;
  while (begin < end && crosses_edge(begin) && !cancellation.ShouldStop()) ++begin;
  while (begin < end && crosses_edge(end - 1) && !cancellation.ShouldStop()) --end;
  if (IsCancelled()) return;
  if (!BuildLinearEntries(*this, begin, end)) return BuildOneByOne(*this, 0, count);
  BuildOneByOne(*this, 0, begin);
  BuildOneByOne(*this, end, count);
}

std::pair<int64_t, int64_t> ResizeTable::InputUsed(const ResizeTableJob& job) {
  const auto start = [&](int64_t out) {
    return std::clamp<int64_t>(job.axis.ReachOf(out).first, 0, job.in_extent - job.taps);
  };
  const auto [least, most] =
      std::minmax({start(job.out_first), start(job.out_first + job.count - 1)});
  return {least, most - least + job.taps};
}

size_t ResizeTable::Bytes(const ResizeTableJob& job) {
  const size_t entry =
      sizeof(int32_t) + job.taps * sizeof(float) + job.fixed_taps * sizeof(int16_t);
  return RoundUp(job.count * entry, 64);
}

ResizeTable::ResizeTable(ResizeTableJob job, void* memory)
    : taps(job.taps), pairs(job.fixed_taps / 2) {
  std::memset(memory, 0, Bytes(job));
  job.is_zeroed = true;
  job.first = static_cast<int32_t*>(memory);
  job.weights = reinterpret_cast<float*>(job.first + job.count);
  job.fixed = reinterpret_cast<int16_t*>(job.weights + job.count * job.taps);
  first = std::span(job.first, job.count);
  weights = std::span(job.weights, job.count * job.taps);
  fixed = std::span(job.fixed, job.count * job.fixed_taps);
  job.RunOnCpu();
  std::tie(begin, end) = InputUsed(job);
  end += begin;
}

absl::Status BuildOnGpu(ResizeTableJob& job, Work& work) {
  if (!job.axis.IsPolynomial()) {
    // Only the host can give these filters the very weights that the CPU's kernels use.
    FEEDLINE_RETURN_IF_ERROR(work.Charge(ResizeTable::Bytes(job)));
    std::vector<std::byte> memory(ResizeTable::Bytes(job));
    const ResizeTable table(job, memory.data());
    if (IsCancelled()) return absl::CancelledError();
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
