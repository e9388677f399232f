#include "ops/tensor/region_job.h"

#include <cstring>

#include "ops/framework/cancellation.h"

namespace feedline::engine {
namespace {

// `from` and `to` number the blocks that span axis `index` and those after it, of `size` elements.
void CopyBlock(const RegionJob& job, int index, int64_t from, int64_t to, int64_t size,
               CancellationCheck& cancellation) {
  const auto [in, out, start] = job.axes[index];
  const int64_t step = size / out;
  const int64_t begin = std::clamp<int64_t>(-start, 0, out);
  const int64_t end = std::clamp(in - start, begin, out);
  if (begin > 0) job.fill.Write(job.output, job.out_type, to * size, begin * step);
  if (index + 1 < job.rank) {
    for (int64_t i = begin; i < end; ++i) {
      CopyBlock(job, index + 1, from * in + start + i, to * out + i, step, cancellation);
      if (cancellation.ShouldStop(step)) return;
    }
  } else if (begin < end) {
    ConvertRun(job.input, job.in_type, from * in + start + begin, job.output, job.out_type,
               to * out + begin, end - begin);
  }
  if (end < out)
    job.fill.Write(job.output, job.out_type, to * size + end * step, (out - end) * step);
}

}  // namespace

void ConvertRun(const void* input, DType in_type, int64_t from, void* output, DType out_type,
                int64_t to, int64_t count) {
  if (in_type == out_type) {
    const size_t size = SizeOf(in_type);
    std::memcpy(static_cast<char*>(output) + to * size,
                static_cast<const char*>(input) + from * size, count * size);
  } else if (in_type == DType::kUint8 && out_type == DType::kFloat32) {
    std::copy_n(static_cast<const uint8_t*>(input) + from, count, static_cast<float*>(output) + to);
  } else {
    RunInPieces(count, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        ConvertElement(input, in_type, from + i, output, out_type, to + i);
    });
  }
}

void RegionJob::RunOnCpu() const {
  CancellationCheck cancellation;
  if (count > 0) rank == 0 ? Compute(0) : CopyBlock(*this, 0, 0, 0, count, cancellation);
}

}  // namespace feedline::engine
