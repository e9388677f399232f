#include <algorithm>

#include "core/cuda/device.h"
#include "core/cuda/exact_buffers.h"
#include "core/tensor/buffer.h"

namespace feedline::engine::cuda {

absl::StatusOr<std::byte*> GrowingMemory::Reserve(size_t bytes) {
  const bool is_exact = WantsExactBuffers() && kind_ == MemoryKind::kDevice;
  const size_t wanted =
      is_exact ? RoundUp(std::max<size_t>(bytes, 1), 16) : RoundUp(WithHeadroom(bytes) + 1, 4096);
  // Shrink an oversized block, so that one huge image does not hold memory forever.
  const bool oversized = capacity_ > (is_exact ? wanted : 4 * bytes + (size_t{16} << 20));
  if (memory_ == nullptr || bytes > capacity_ || oversized) {
    memory_.reset();
    capacity_ = wanted;
    FEEDLINE_ASSIGN(memory_, device_->Allocate(kind_, capacity_));
  }
  return memory_->data();
}

}  // namespace feedline::engine::cuda
