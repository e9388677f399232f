#pragma once

#include <cstdint>
#include <cstring>

namespace feedline::engine {

// `kBytes` is the size of a block, or 0 if that is not known at compile time.
template <size_t kBytes>
void CopyBlocksOf(const char* from, int64_t from_step, char* to, int64_t to_step, int64_t blocks,
                  size_t block_bytes) {
  const size_t bytes = kBytes != 0 ? kBytes : block_bytes;
  if (constexpr int64_t kStep = kBytes; kStep != 0 && from_step == -kStep && to_step == kStep) {
    // This is a flip. With constant steps, the compiler vectorises it.
    for (int64_t i = 0; i < blocks; ++i) std::memcpy(to + i * kStep, from - i * kStep, kStep);
    return;
  }
  for (int64_t i = 0; i < blocks; ++i) std::memcpy(to + i * to_step, from + i * from_step, bytes);
}

// Returns the fastest form of CopyBlocksOf for blocks of that size.
inline auto BlockCopier(size_t bytes) {
  return bytes == 1   ? CopyBlocksOf<1>
         : bytes == 2 ? CopyBlocksOf<2>
         : bytes == 3 ? CopyBlocksOf<3>
         : bytes == 4 ? CopyBlocksOf<4>
         : bytes == 8 ? CopyBlocksOf<8>
                      : CopyBlocksOf<0>;
}

}  // namespace feedline::engine
