// Include this after highway.h: it is compiled once for each target.
#if defined(FEEDLINE_TRANSPOSE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FEEDLINE_TRANSPOSE_INL
#undef FEEDLINE_TRANSPOSE_INL
#else
#define FEEDLINE_TRANSPOSE_INL
#endif

#include "ops/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {

// Transposes the 16 by 16 bytes that the same block of each vector holds.
template <typename D>
HWY_INLINE void TransposeEachBlock(D d, hn::Vec<D> (&v)[16]) {
  hn::Vec<D> next[16];
  // Each round rotates the bits of a byte's index by one; four swap row and column.
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    for (int i = 0; i < 8; ++i) {
      next[size_t{2} * i] = hn::InterleaveLower(d, v[i], v[i + 8]);
      next[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + 8]);
    }
    for (int i = 0; i < 16; ++i) v[i] = next[i];
  }
}

// Turns 16 columns of as many rows as a vector has bytes into 16 rows of one vector each. It writes
// only the first `count` of them.
HWY_INLINE void Transpose16Columns(const uint8_t* from, int64_t from_stride, int64_t count,
                                   uint8_t* HWY_RESTRICT to, int64_t to_stride) {
  const hn::ScalableTag<uint8_t> d;
  hn::Vec<decltype(d)> v[16];
  for (int i = 0; i < 16; ++i) v[i] = LoadBlocks(d, from + i * from_stride, 16 * from_stride);
  TransposeEachBlock(d, v);
#pragma GCC unroll 16
  for (int i = 0; i < 16; ++i) {
    if (i < count) hn::StoreU(v[i], d, to + i * to_stride);
  }
}

// Transposes bytes. It rounds the rows up to a multiple of 16, and the columns to a multiple of 32,
// or of 16 where vectors are that short.
inline void Transpose(const uint8_t* from, int64_t from_stride, int64_t rows, int64_t columns,
                      uint8_t* HWY_RESTRICT to, int64_t to_stride) {
  const hn::CappedTag<uint8_t, 32> d;
  for (int64_t row = 0; row < rows; row += 16) {
    for (int64_t column = 0; column < columns; column += static_cast<int64_t>(hn::Lanes(d))) {
      hn::Vec<decltype(d)> v[16];
      for (int i = 0; i < 16; ++i) v[i] = hn::LoadU(d, from + (row + i) * from_stride + column);
      TransposeEachBlock(d, v);
      for (int i = 0; i < 16; ++i)
        StoreBlocks(v[i], d, to + (column + i) * to_stride + row, 16 * to_stride);
    }
  }
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
