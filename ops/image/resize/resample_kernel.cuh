// The cooperative kernel of ResampleJob. A block makes one tile of the output, in three phases.
//
//   1. Each warp filters down the columns for one row, from global into shared memory. It splits
//      the channels, so that four neighbouring pixels of one channel share a word.
//   2. Each thread filters along the rows for one column, loading its weights once for all rows
//      and channels. It normalises the results into shared memory, in the order of the output.
//   3. Each warp copies its row to global memory, 16 bytes a thread.
//
// __dp2a multiplies two 16-bit weights with two bytes, which must be signed as the weights are. So
// the kernel takes 128 from each level. That is exact, because the weights sum to exactly one.
#pragma once

#include <cuda_runtime.h>

#include "ops/image/resize/resample_job.h"
#include "ops/image/resize/resize_table_job.h"

namespace feedline::engine {
namespace resample {

constexpr int kRows = ResampleArguments::kRows;
constexpr int kMaxGroups = ResampleArguments::kMaxGroups;
constexpr int kFractionBits = ResizeTableJob::kFractionBits;
constexpr int kRounding = 1 << (kFractionBits - 1);
constexpr uint32_t kSignBits = 0x80808080;

// One slice of the input, whose rows may start at any byte.
struct Slice {
  __device__ Slice(const uint8_t* start, uint32_t bytes)
      : skew(reinterpret_cast<uintptr_t>(start) % 4),
        words(reinterpret_cast<const uint32_t*>(start - skew)),
        last_word((skew + bytes - 1) / 4) {}

  // Loads kWords words of signed levels, from `offset` bytes after `words`. The last rows of a
  // slice need kClamps, because a group may reach past the end. Bytes from there have a weight of
  // zero.
  template <bool kClamps, int kWords>
  __device__ void Load(uint32_t offset, uint32_t (&levels)[kWords]) const {
    const uint32_t* const from = words + offset / 4;
    uint32_t aligned[kWords + 1];
#pragma unroll
    for (uint32_t i = 0; i <= kWords; ++i)
      aligned[i] = __ldg(kClamps ? words + min(offset / 4 + i, last_word) : from + i);
#pragma unroll
    for (int i = 0; i < kWords; ++i)
      levels[i] = __funnelshift_r(aligned[i], aligned[i + 1], offset * 8) ^ kSignBits;
  }

  uint32_t skew;  // The number of bytes from `words` to the first pixel.
  const uint32_t* words;
  uint32_t last_word;
};

// Returns four sums as signed levels in one word.
__device__ inline uint32_t PackLevels(int a, int b, int c, int d) {
  const auto level = [](int sum) { return max(min(sum >> kFractionBits, 127), -128); };
  return __byte_perm(__byte_perm(level(a), level(b), 0x40), __byte_perm(level(c), level(d), 0x40),
                     0x5410);
}

// Phase 1, for one warp. `top` is the offset of the first group in the row of the first tap.
template <int kChannels, bool kClamps>
__device__ void FilterDown(const ResampleArguments& job, const Slice& slice, const int* weights,
                           uint32_t top, int groups, int (&filtered)[kChannels][kMaxGroups]) {
  const int taps = job.row_taps;
  const uint32_t row_bytes = job.in_row_bytes;
#pragma unroll 1
  for (auto group = static_cast<int>(threadIdx.x % 32); group < groups; group += 32) {
    int sums[4 * kChannels];
#pragma unroll
    for (int& sum : sums) sum = kRounding;
    uint32_t offset = top + group * 4 * kChannels;
#pragma unroll 1
    for (int tap = 0; tap < taps; tap += 2, offset += 2 * row_bytes) {
      const int pair = __ldg(weights + tap / 2);
      uint32_t upper[kChannels];
      uint32_t lower[kChannels];
      slice.Load<kClamps>(offset, upper);
      // An odd last tap is paired with itself, at a weight of zero.
      slice.Load<kClamps>(tap + 1 < taps ? offset + row_bytes : offset, lower);
#pragma unroll
      for (int i = 0; i < kChannels; ++i) {
        const auto left = static_cast<int>(__byte_perm(upper[i], lower[i], 0x5140));
        const auto right = static_cast<int>(__byte_perm(upper[i], lower[i], 0x7362));
        sums[4 * i] = __dp2a_lo(pair, left, sums[4 * i]);
        sums[4 * i + 1] = __dp2a_hi(pair, left, sums[4 * i + 1]);
        sums[4 * i + 2] = __dp2a_lo(pair, right, sums[4 * i + 2]);
        sums[4 * i + 3] = __dp2a_hi(pair, right, sums[4 * i + 3]);
      }
    }
#pragma unroll
    for (int c = 0; c < kChannels; ++c) {
      filtered[c][group] = static_cast<int>(PackLevels(
          sums[c], sums[kChannels + c], sums[2 * kChannels + c], sums[3 * kChannels + c]));
    }
  }
}

// Phase 2, for the thread of one column. `group` is the first that the column draws on.
template <typename Out, int kChannels, int kRowLength>
__device__ void FilterAcross(const ResampleArguments& job, const int2* weights, int group,
                             const int (&filtered)[kRows][kChannels][kMaxGroups],
                             Out (&staged)[kRows][kRowLength]) {
  int sums[kRows][kChannels];
#pragma unroll
  for (int i = 0; i < kRows * kChannels; ++i)
    sums[i / kChannels][i % kChannels] = kRounding + (128 << kFractionBits);
#pragma unroll 1
  for (const int end = group + job.column_groups; group < end; ++group, ++weights) {
    const int2 four = __ldg(weights);
#pragma unroll
    for (int i = 0; i < kRows * kChannels; ++i) {
      const int levels = filtered[i / kChannels][i % kChannels][group];
      int& sum = sums[i / kChannels][i % kChannels];
      sum = __dp2a_hi(four.y, levels, __dp2a_lo(four.x, levels, sum));
    }
  }

  const bool is_planar = job.out_plane_stride != 0;
  const int channel_step = is_planar ? job.tile_width : 1;
  int place = static_cast<int>(threadIdx.x) * (is_planar ? 1 : job.out_channels);
#pragma unroll
  for (int c = 0; c < kChannels; ++c, place += channel_step) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const int level = max(min(sums[row][c] >> kFractionBits, 255), 0);
      if constexpr (std::is_same_v<Out, uint8_t>) {
        staged[row][place] = static_cast<uint8_t>(level);
      } else {
        staged[row][place] =
            Convert<Out>((static_cast<float>(level) - job.mean[c]) * job.scale[c] + job.shift);
      }
    }
  }
  if (job.out_channels > kChannels) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) staged[row][place] = Convert<Out>(job.fill);
  }
}

// Phase 3, for one warp and one run of elements.
template <typename Unit, typename Out>
__device__ void CopyRun(const Out* from, Out* to, int elements) {
  const int units = static_cast<int>(elements * sizeof(Out) / sizeof(Unit));
#pragma unroll 1
  for (auto i = static_cast<int>(threadIdx.x % 32); i < units; i += 32)
    reinterpret_cast<Unit*>(to)[i] = reinterpret_cast<const Unit*>(from)[i];
}

}  // namespace resample

template <typename Out, int kChannels>
__device__ void RunTile(const ResampleJob<Out, kChannels>& job, uint32_t tile) {
  using resample::kRows;
  __shared__ int filtered[kRows][kChannels][resample::kMaxGroups];
  alignas(16) __shared__ Out staged[kRows][ResampleArguments::kThreads * kChannels];

  const uint32_t band = tile / job.tiles_across;
  const uint32_t number = band / job.tiles_down;
  const int left = static_cast<int>(tile - band * job.tiles_across) * job.tile_width;
  const int columns = min(job.tile_width, job.out_width - left);
  const int warp = static_cast<int>(threadIdx.x / 32);
  const int row = static_cast<int>(band - number * job.tiles_down) * kRows + warp;
  // A flipped table runs backward, so either end of the tile may be the leftmost in the input.
  const int one_end = __ldg(job.column_first + left);
  const int other_end = __ldg(job.column_first + left + columns - 1);
  const int origin = min(one_end, other_end);
  const int groups = (max(one_end, other_end) - origin) / 4 + job.column_groups;

  // Warps below the image repeat its last row, so that phase 2 needs no test for each row.
  const int entry = min(row, job.out_height - 1);
  const resample::Slice slice(job.input + size_t{number} * job.in_slice_bytes, job.in_slice_bytes);
  const uint32_t top =
      slice.skew + __ldg(job.row_first + entry) * job.in_row_bytes + origin * kChannels;
  const int* const weights =
      reinterpret_cast<const int*>(job.row_weights) + entry * ((job.row_taps + 1) / 2);
  if ((top + (job.row_taps - 1) * job.in_row_bytes) / 4 + groups * kChannels <= slice.last_word) {
    resample::FilterDown<kChannels, false>(job, slice, weights, top, groups, filtered[warp]);
  } else {
    resample::FilterDown<kChannels, true>(job, slice, weights, top, groups, filtered[warp]);
  }
  __syncthreads();

  if (const int column = left + static_cast<int>(threadIdx.x); column < left + columns) {
    resample::FilterAcross(
        job, reinterpret_cast<const int2*>(job.column_weights) + column * job.column_groups,
        (__ldg(job.column_first + column) - origin) / 4, filtered, staged);
  }
  __syncthreads();

  if (row >= job.out_height) return;
  const int planes = job.out_plane_stride != 0 ? job.out_channels : 1;
  const int pixel_step = job.out_plane_stride != 0 ? 1 : job.out_channels;
  const Out* from = staged[warp];
  Out* to = static_cast<Out*>(job.output) + number * job.out_slice_stride +
            (row * job.out_width + left) * pixel_step;
#pragma unroll 1
  for (int plane = 0; plane < planes; ++plane, from += job.tile_width, to += job.out_plane_stride) {
    if (job.is_aligned) {
      resample::CopyRun<uint4>(from, to, columns * pixel_step);
    } else {
      resample::CopyRun<Out>(from, to, columns * pixel_step);
    }
  }
}

}  // namespace feedline::engine
