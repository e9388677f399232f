#include "ops/framework/gpu_arena.h"

#include <algorithm>
#include <utility>

#include "core/cuda/exact_buffers.h"

namespace feedline::engine {

void GpuArena::Reset() {
  last_taken_ = std::exchange(taken_, 0);
  // Drop an oversized chunk, so that one huge batch does not hold memory forever.
  const bool is_oversized =
      !chunks_.empty() && chunks_[0].capacity > 4 * last_taken_ + (size_t{16} << 20);
  if (chunks_.size() > 1 || is_oversized || cuda::WantsExactBuffers()) chunks_.clear();
  for (Chunk& chunk : chunks_) chunk.used = 0;
}

absl::StatusOr<GpuArena::Piece> GpuArena::Take(size_t bytes) {
  constexpr size_t kAlignment = 16;
  constexpr size_t kSmallestChunk = size_t{16} << 10;
  bytes = RoundUp(bytes, kAlignment);
  if (chunks_.empty() || chunks_.back().used + bytes > chunks_.back().capacity) {
    const size_t expected = chunks_.empty() ? WithHeadroom(last_taken_) : taken_ / 4;
    Chunk chunk{.capacity = RoundUp(std::max({bytes, expected, kSmallestChunk}), 4096)};
    // Only the first pieces get an allocation each, or a large batch would take too long.
    if (cuda::WantsExactBuffers() && chunks_.size() < 32)
      chunk.capacity = std::max(bytes, kAlignment);
    FEEDLINE_ASSIGN(chunk.device, device_.Allocate(cuda::MemoryKind::kDevice, chunk.capacity));
    if (is_staged_) {
      FEEDLINE_ASSIGN(chunk.host, device_.Allocate(cuda::MemoryKind::kPinned, chunk.capacity));
    }
    chunks_.push_back(std::move(chunk));
  }
  Chunk& chunk = chunks_.back();
  const size_t offset = std::exchange(chunk.used, chunk.used + bytes);
  taken_ += bytes;
  return Piece{chunk.device->data() + offset, is_staged_ ? chunk.host->data() + offset : nullptr};
}

absl::Status GpuArena::Upload(cuda::Stream& stream) const {
  for (const Chunk& chunk : chunks_) {
    if (chunk.used > 0)
      FEEDLINE_RETURN_IF_ERROR(stream.Copy(chunk.device->data(), chunk.host->data(), chunk.used));
  }
  return absl::OkStatus();
}

}  // namespace feedline::engine
