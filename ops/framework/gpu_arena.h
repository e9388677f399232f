// Memory for one batch at a time, handed out piece by piece before the total is known.
#pragma once

#include <memory>
#include <vector>

#include "core/cuda/device.h"

namespace feedline::engine {

// A batch that outgrows the arena adds chunks to it. The next batch replaces them with a single
// one, so a steady stream of batches allocates nothing. Not thread-safe.
class GpuArena {
 public:
  struct Piece {
    std::byte* device = nullptr;
    std::byte* host = nullptr;  // In a staged arena, this is the piece's pinned copy on the host.
  };

  // In a staged arena the host writes each piece, and Upload copies them all to the device.
  GpuArena(cuda::Device& device, bool is_staged) : device_(device), is_staged_(is_staged) {}

  // Takes back every piece. No queued work may still use them.
  void Reset();
  // Returns uninitialised memory, aligned for the widest load.
  absl::StatusOr<Piece> Take(size_t bytes);
  absl::Status Upload(cuda::Stream& stream) const;

 private:
  struct Chunk {
    std::unique_ptr<cuda::Memory> device;
    std::unique_ptr<cuda::Memory> host;
    size_t capacity = 0;
    size_t used = 0;
  };

  cuda::Device& device_;
  const bool is_staged_;
  std::vector<Chunk> chunks_;
  size_t taken_ = 0;       // This batch has taken so many bytes.
  size_t last_taken_ = 0;  // The previous batch took so many bytes.
};

}  // namespace feedline::engine
