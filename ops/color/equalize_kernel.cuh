// The cooperative kernel of EqualizeJob. A block has a thread for each level.
#pragma once

#include "core/cuda/wide_copy.cuh"
#include "ops/color/equalize_job.h"

namespace feedline::engine {
namespace equalize {

constexpr int kLevels = EqualizeJob::kLevels;
constexpr int kMaxChannels = EqualizeTileJob::kMaxChannels;
constexpr int kTilePixels = EqualizeTileJob::kTilePixels;

using Levels = uint32_t[kMaxChannels][kLevels];

// Counts one part of a plane with atomics in shared memory. The parts take 256 pixels in turn.
__device__ inline void Count(const EqualizeJob& job, int64_t plane, int part, Levels& counts) {
  const int channels = static_cast<int>(job.grid.channels);
  for (int c = 0; c < channels; ++c) counts[c][threadIdx.x] = 0;
  __syncthreads();
  const uint8_t* const end = job.input + job.grid.Index(plane + 1, 0, 0, 0);
  const uint32_t first = (part * kLevels + threadIdx.x) * channels;
  const auto stride = job.parts * kLevels * channels;
  const uint8_t* pixel = job.input + job.grid.Index(plane, 0, 0, 0) + first;
  for (; pixel < end; pixel += stride) {
#pragma unroll
    for (int c = 0; c < kMaxChannels; ++c) {
      if (c < channels) atomicAdd(&counts[c][__ldg(pixel + c)], 1U);
    }
  }
  __syncthreads();
  for (int c = 0; c < channels; ++c)
    job.counts[((plane * channels + c) * job.parts + part) * kLevels + threadIdx.x] =
        counts[c][threadIdx.x];
}

// Adds up the parts of one channel, and makes its table.
__device__ inline void Map(const EqualizeJob& job, int64_t channel, uint32_t (&counts)[kLevels]) {
  const int level = static_cast<int>(threadIdx.x);
  uint32_t count = 0;
  for (int part = 0; part < job.parts; ++part)
    count += job.counts[(channel * job.parts + part) * kLevels + level];
  counts[level] = count;
  __syncthreads();
  uint32_t darkest = 0;
  uint32_t so_far = 0;
  for (int darker = 0; darker <= level; ++darker) {
    so_far += counts[darker];
    darkest = darkest == 0 ? so_far : darkest;
  }
  job.tables[channel * kLevels + level] = job.NewLevel(level, darkest, so_far - darkest);
}

// Looks up one tile of a plane.
__device__ inline void Apply(const EqualizeJob& job, int64_t plane, uint32_t tile, Levels& tables) {
  __shared__ cuda::SharedRun<uint8_t, kTilePixels * kMaxChannels> loaded;
  __shared__ cuda::SharedRun<uint8_t, kTilePixels * kMaxChannels> staged;
  const int channels = static_cast<int>(job.grid.channels);
  const int64_t first = int64_t{tile} * kTilePixels;
  const int count = static_cast<int>(min(job.Pixels() - first, int64_t{kTilePixels})) * channels;
  const int64_t start = (plane * job.Pixels() + first) * channels;
  uint8_t* const from = loaded.For(job.input + start);
  uint8_t* const to = staged.For(job.output + start);

  for (int c = 0; c < channels; ++c)
    tables[c][threadIdx.x] = job.tables[(plane * channels + c) * kLevels + threadIdx.x];
  cuda::CopyWide<kLevels>(job.input + start, from, count);
  __syncthreads();
  for (int i = static_cast<int>(threadIdx.x) * channels; i < count; i += kLevels * channels) {
#pragma unroll
    for (int c = 0; c < kMaxChannels; ++c) {
      if (c < channels) to[i + c] = static_cast<uint8_t>(tables[c][from[i + c]]);
    }
  }
  __syncthreads();
  cuda::CopyWide<kLevels>(to, job.output + start, count);
}

}  // namespace equalize

__device__ inline void RunTile(const EqualizeTileJob& tiles, uint32_t tile) {
  __shared__ equalize::Levels levels;
  const uint32_t plane = tile / tiles.TilesPerPlane();
  const uint32_t index = tile - plane * tiles.TilesPerPlane();
  if (tiles.job.step == EqualizeJob::kCount) {
    equalize::Count(tiles.job, plane, static_cast<int>(index), levels);
  } else if (tiles.job.step == EqualizeJob::kMap) {
    equalize::Map(tiles.job, tile, levels[0]);
  } else {
    equalize::Apply(tiles.job, plane, index, levels);
  }
}

}  // namespace feedline::engine
