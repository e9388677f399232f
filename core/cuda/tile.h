// The cooperative form of a job, in which the threads of a block work together on one tile.
//
// Such a job has:
//   static constexpr int kThreads;    the size of a block
//   int64_t Tiles() const;            how many blocks it needs; called on the host
// It may also have kResidentBlocks, which launch.cuh explains.
// A .cuh file defines, in the job's namespace, what every thread of a block does:
//   __device__ void RunTile(const Job& job, uint32_t tile);
#pragma once

#include <cstdint>

namespace feedline::engine::cuda {

// A batch's tiles are in one flat list, so that jobs of unequal size leave no block idle.
struct alignas(8) Tile {
  uint32_t job;
  uint32_t index;  // This counts among the tiles of that job.
};

// Launches one block for each of `count` tiles, and returns a cudaError_t. The jobs and the tiles
// are in device memory. A .cu file includes launch.cuh and instantiates this for a Job.
template <typename Job>
int LaunchTiles(const Job* jobs, const Tile* tiles, int count, void* stream);

}  // namespace feedline::engine::cuda
