// Collects the jobs of one batch with the data that they read, and takes them to the GPU together.
#pragma once

#include <span>
#include <vector>

#include "ops/framework/gpu_arena.h"
#include "ops/framework/work.h"

namespace feedline::engine {

// A batch costs one copy, and one launch for each step and kernel. Not thread-safe.
//
// If memory runs out, the calls that return pointers return null, and status and Launch say why.
class GpuQueue {
 public:
  using Staged = GpuArena::Piece;

  // The lists of jobs and tiles are charged to `host_budget`.
  GpuQueue(cuda::Device& device, MemoryBudget& host_budget)
      : host_budget_(host_budget),
        uploads_(device, /*is_staged=*/true),
        scratch_(device, /*is_staged=*/false) {}

  // Forgets the previous batch, whose work on the GPU must have finished.
  void StartBatch();

  // Returns pinned memory for the caller to fill, and the place where kernels will find its copy.
  Staged Stage(size_t bytes);
  // Returns the place where kernels will find a copy of `bytes`.
  const std::byte* Upload(std::span<const std::byte> bytes);
  std::byte* Scratch(size_t bytes);
  // Adds a job that has `size` items or tiles. It runs after all jobs of lower steps.
  void Add(int step, const Kernel& kernel, const void* job, int64_t size);

  const absl::Status& status() const { return status_; }
  absl::Status Launch(cuda::Stream& stream);

 private:
  // The jobs of one step and kernel.
  struct Group {
    int step;
    Kernel kernel;
    std::vector<std::byte> jobs;
    std::vector<cuda::Tile> tiles;
    int64_t max_items = 0;
    const std::byte* uploaded_jobs = nullptr;
    const std::byte* uploaded_tiles = nullptr;
  };

  Staged Take(GpuArena& arena, size_t bytes);
  // Counts `bytes` more in the lists of the groups.
  absl::Status ChargeLists(size_t bytes);
  void DropGroups();
  static absl::Status Launch(const Group& group, cuda::Stream& stream);

  MemoryBudget& host_budget_;
  GpuArena uploads_;
  GpuArena scratch_;
  std::vector<Group> groups_;
  size_t listed_bytes_ = 0;
  std::vector<MemoryBudget::Charge> charges_;
  absl::Status status_;
};

}  // namespace feedline::engine
