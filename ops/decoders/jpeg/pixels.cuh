// The kernel of PixelsJob: chroma upsampling and colour conversion.
//
// A tile's pixels are one stretch of the packed output, which may start at any address. They are
// put together in shared memory, at the same offset from a multiple of 16, and stored 16 bytes at a
// time.
#pragma once

#include <cuda_runtime.h>

#include "core/cuda/wide_copy.cuh"
#include "ops/decoders/jpeg/arithmetic.h"
#include "ops/decoders/jpeg/jobs.h"

namespace feedline::engine::jpeg {
namespace pixels_kernel {

// The staging buffer has room for a tile at any offset. After that, each thread has a word for
// pixels outside the window, which saves a branch for each pixel.
constexpr int kStagedBytes = 24 * PixelsJob::kTileGroups + 16;

struct Group {
  int row;     // This counts from the window's first row.
  int column;  // This counts groups, from the window's first.
};

__device__ inline Group Locate(const PixelsJob& job, uint32_t group) {
  const auto row =
      static_cast<uint32_t>(group * job.groups_across_reciprocal >> PixelsJob::kReciprocalShift);
  return {static_cast<int>(row), static_cast<int>(group - row * job.groups_across)};
}

// Returns the column in the window of a group's first pixel. It is negative if the window starts
// inside the group.
__device__ inline int FirstColumn(const PixelsJob& job, const Group& group) {
  return 8 * group.column - job.left % 8;
}

__device__ inline void LoadEight(const uint8_t* from, uint8_t (&samples)[8]) {
  const uint2 words = __ldg(reinterpret_cast<const uint2*>(from));
  for (int i = 0; i < 8; ++i) samples[i] = (i < 4 ? words.x : words.y) >> i % 4 * 8;
}

// Reads the decoded blocks of a colour image whose MCUs have kLumaX by kLumaY luma blocks.
template <int kLumaX, int kLumaY>
class Samples {
 public:
  __device__ explicit Samples(const PixelsJob& job) : job_(job) {}

  // These give the eight pixels from (x, y) on, where x is a multiple of 8.
  __device__ void Luma(uint32_t x, uint32_t y, uint8_t (&to)[8]) const {
    const uint32_t block = y / 8 % kLumaY * kLumaX + x / 8 % kLumaX;
    LoadEight(BlockRow(x / (8 * kLumaX), y / (8 * kLumaY), block, y), to);
  }

  __device__ void Chroma(int component, uint32_t x, uint32_t y, uint8_t (&to)[8]) const {
    if constexpr (kLumaX * kLumaY == 1) {
      LoadEight(ChromaAt(component, x, y), to);
    } else {
      // Find the chroma row that is second nearest to the pixels. The image's edges repeat.
      const auto is_lower = static_cast<int>(y % 2);
      const uint32_t beside =
          Clamp(static_cast<int>(y / 2) + 2 * is_lower - 1, 0, job_.last_chroma_y);
      uint8_t own[8];
      uint8_t next[8];
      LoadChroma(component, x / kLumaX, y / kLumaY, own);
      if constexpr (kLumaY == 2) LoadChroma(component, x / kLumaX, beside, next);
      for (int i = 0; i < 8; ++i) {
        const int at = kLumaX == 2 ? 1 + i / 2 : i;
        to[i] = Upsample<kLumaX, kLumaY>(own, next, at, at + i % 2 * 2 - 1, i % 2, is_lower);
      }
    }
  }

 private:
  // Counted in rows of blocks, any offset fits 32 bits.
  __device__ const uint8_t* BlockRow(uint32_t mcu_x, uint32_t mcu_y, uint32_t block,
                                     uint32_t y) const {
    const uint32_t mcu = mcu_y * job_.mcus_across + mcu_x;
    return job_.blocks + size_t{(mcu * (kLumaX * kLumaY + 2) + block) * 8 + y % 8} * 8;
  }

  __device__ const uint8_t* ChromaAt(int component, uint32_t x, uint32_t y) const {
    return BlockRow(x / 8, y / 8, kLumaX * kLumaY, y) + x % 8 + (component - 1) * kBlockBytes;
  }

  // Loads eight samples. At half the resolution it loads four, with one more on each side.
  __device__ void LoadChroma(int component, uint32_t x, uint32_t y, uint8_t (&to)[8]) const {
    if constexpr (kLumaX == 1) {
      LoadEight(ChromaAt(component, x, y), to);
    } else {
      const uint32_t last = job_.last_chroma_x;
      const uint32_t four = __ldg(reinterpret_cast<const uint32_t*>(ChromaAt(component, x, y)));
      to[0] = __ldg(ChromaAt(component, x > 0 ? x - 1 : 0, y));
      to[1] = four;
      for (int i = 1; i < 4; ++i) to[1 + i] = x + i <= last ? four >> 8 * i : to[i];
      to[5] = __ldg(ChromaAt(component, x + 4 < last ? x + 4 : last, y));
    }
  }

  const PixelsJob& job_;
};

// Converts groups [first, end). `origin` is the offset in `staged` of the start of the first one's
// row. A grey image has kLumaX = 0.
template <int kLumaX, int kLumaY>
__device__ inline void Convert(const PixelsJob& job, uint32_t first, uint32_t end, int origin,
                               uint8_t* staged) {
  const int first_row = Locate(job, first).row;
  const bool is_bgr = job.is_bgr;
  const int spare = kStagedBytes + 4 * static_cast<int>(threadIdx.x);
  for (uint32_t number = first + threadIdx.x; number < end; number += PixelsJob::kThreads) {
    const Group group = Locate(job, number);
    const int column = FirstColumn(job, group);
    const uint32_t x = job.left + column;
    const uint32_t y = job.top + group.row;
    uint8_t luma[8];
    uint8_t cb[8];
    uint8_t cr[8];
    if constexpr (kLumaX == 0) {
      const uint32_t line_start = y % 8 * 8;
      LoadEight(job.blocks + size_t{y / 8 * job.mcus_across + x / 8} * kBlockBytes + line_start,
                luma);
      for (int i = 0; i < 8; ++i) cb[i] = cr[i] = 128;
    } else {
      const Samples<kLumaX, kLumaY> samples(job);
      samples.Luma(x, y, luma);
      samples.Chroma(1, x, y, cb);
      samples.Chroma(2, x, y, cr);
    }
    const int at = origin + 3 * ((group.row - first_row) * job.width + column);
    for (int i = 0; i < 8; ++i) {
      const bool is_inside = static_cast<uint32_t>(column + i) < static_cast<uint32_t>(job.width);
      uint8_t* const to = staged + (is_inside ? at + 3 * i : spare);
      const int red = RedOf(cr[i] - 128);
      const int blue = BlueOf(cb[i] - 128);
      to[0] = Clamp(luma[i] + (is_bgr ? blue : red), 0, 255);
      to[1] = Clamp(luma[i] + GreenOf(cb[i] - 128, cr[i] - 128), 0, 255);
      to[2] = Clamp(luma[i] + (is_bgr ? red : blue), 0, 255);
    }
  }
}

}  // namespace pixels_kernel

__device__ inline void RunTile(const PixelsJob& job, uint32_t tile) {
  using namespace pixels_kernel;
  __shared__ uint4 vectors[(kStagedBytes + 4 * PixelsJob::kThreads) / 16];
  auto* const staged = reinterpret_cast<uint8_t*>(vectors);

  const uint32_t first = tile * PixelsJob::kTileGroups;
  const uint32_t end =
      job.groups - first < PixelsJob::kTileGroups ? job.groups : first + PixelsJob::kTileGroups;
  const Group from = Locate(job, first);
  const Group to = Locate(job, end);
  const int from_column = Clamp(FirstColumn(job, from), 0, job.width);
  const int to_column = Clamp(FirstColumn(job, to), 0, job.width);
  uint8_t* const output = job.output + 3 * (int64_t{from.row} * job.width + from_column);
  // The tile's bytes are [begin, stop) of `staged`.
  const auto begin = static_cast<int>(reinterpret_cast<uintptr_t>(output) % 16);
  const int stop = begin + 3 * ((to.row - from.row) * job.width + to_column - from_column);

  const int origin = begin - 3 * from_column;
  if (job.is_grey) {
    Convert<0, 0>(job, first, end, origin, staged);
  } else if (job.luma_x == 1) {
    job.luma_y == 1 ? Convert<1, 1>(job, first, end, origin, staged)
                    : Convert<1, 2>(job, first, end, origin, staged);
  } else {
    job.luma_y == 1 ? Convert<2, 1>(job, first, end, origin, staged)
                    : Convert<2, 2>(job, first, end, origin, staged);
  }
  __syncthreads();

  cuda::CopyWide<PixelsJob::kThreads>(staged + begin, output, stop - begin);
}

}  // namespace feedline::engine::jpeg
