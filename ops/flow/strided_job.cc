#include "ops/flow/strided_job.h"

#include <cstring>

#include "ops/flow/copy_blocks.h"

namespace feedline::engine {
void StridedJob::RunOnCpu() const {
  if (count == 0) return;
  if (zeros) {
    std::memset(output, 0, count * element_bytes);
    return;
  }
  // The innermost axis, if it is contiguous, is a block. The next one is a row of blocks.
  int axis = rank - 1;
  const int64_t block = axis >= 0 && strides[axis] == 1 ? extents[axis--] : 1;
  const int64_t blocks = axis >= 0 ? extents[axis] : 1;
  const int64_t step = axis >= 0 ? strides[axis] * element_bytes : 0;
  const size_t bytes = block * element_bytes;
  const auto copy = BlockCopier(bytes);
  for (int64_t item = 0; item < count; item += block * blocks) {
    copy(static_cast<const char*>(input) + SourceOf(item) * element_bytes, step,
         static_cast<char*>(output) + item * element_bytes, static_cast<int64_t>(bytes), blocks,
         bytes);
  }
}

}  // namespace feedline::engine
