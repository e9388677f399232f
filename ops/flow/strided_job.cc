#include "ops/flow/strided_job.h"

#include <cstring>

namespace feedline::engine {
namespace {

// `kBytes` is 0 if not known.
template <size_t kBytes>
void CopyBlocks(const char* from, int64_t step, char* to, int64_t blocks, size_t block_bytes) {
  const size_t bytes = kBytes != 0 ? kBytes : block_bytes;
  for (int64_t i = 0; i < blocks; ++i) std::memcpy(to + i * bytes, from + i * step, bytes);
}

}  // namespace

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
  const auto copy = bytes == 1   ? CopyBlocks<1>
                    : bytes == 3 ? CopyBlocks<3>
                    : bytes == 4 ? CopyBlocks<4>
                                 : CopyBlocks<0>;
  for (int64_t item = 0; item < count; item += block * blocks) {
    copy(static_cast<const char*>(input) + SourceOf(item) * element_bytes, step,
         static_cast<char*>(output) + item * element_bytes, blocks, bytes);
  }
}

}  // namespace feedline::engine
