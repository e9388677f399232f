#include "core/cuda/device.h"
#include "core/tensor/buffer.h"

namespace feedline::engine::cuda {

absl::StatusOr<std::byte*> GrowingMemory::Reserve(size_t bytes) {
  // One huge image must not be paid for forever.
  const bool oversized = capacity_ > 4 * bytes + (size_t{16} << 20);
  if (memory_ == nullptr || bytes > capacity_ || oversized) {
    memory_.reset();
    capacity_ = RoundUp(WithHeadroom(bytes) + 1, 4096);
    FEEDLINE_ASSIGN(memory_, device_->Allocate(kind_, capacity_));
  }
  return memory_->data();
}

}  // namespace feedline::engine::cuda
