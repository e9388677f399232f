#include "ops/flow/strided_job.h"

#include <cstring>

#include "ops/flow/copy_blocks.h"
#include "ops/framework/cancellation.h"

namespace feedline::engine {
void StridedJob::RunOnCpu() const {
  if (count == 0) return;
  if (zeros) {
    std::memset(output, 0, count * element_bytes);
    return;
  }
  // The innermost axis, if it is contiguous, is a block. The next one is a row of blocks, unless
  // it is short: then the row runs along the axis before it, once for each of its places.
  constexpr int64_t kShort = 8;
  int axis = rank - 1;
  const int64_t block = axis >= 0 && strides[axis] == 1 ? extents[axis--] : 1;
  const int64_t places = axis >= 1 && extents[axis] < kShort ? extents[axis--] : 1;
  const int64_t blocks = axis >= 0 ? extents[axis] : 1;
  const int64_t step = axis >= 0 ? strides[axis] * element_bytes : 0;
  const int64_t bytes = block * element_bytes;
  const auto copy = BlockCopier(bytes);
  CancellationCheck cancellation;
  for (int64_t row = 0; row < count; row += block * places * blocks) {
    for (int64_t item = row; item < row + block * places; item += block) {
      const char* const from = static_cast<const char*>(input) + SourceOf(item) * element_bytes;
      char* const to = static_cast<char*>(output) + item * element_bytes;
      RunInPieces(blocks, [&](int64_t begin, int64_t end) {
        copy(from + begin * step, step, to + begin * bytes * places, bytes * places, end - begin,
             bytes);
      });
      if (cancellation.ShouldStop(blocks * block)) return;
    }
  }
}

}  // namespace feedline::engine
