#include "core/tensor/buffer.h"

#include <algorithm>

namespace feedline::engine {

absl::Status MemoryBudget::Refusal(size_t needed, size_t available) const {
  const bool on_gpu = kind_ == Kind::kGpu;
  return absl::ResourceExhaustedError(absl::StrCat(
      "needs ", FormatBytes(needed), on_gpu ? " of GPU memory, but " : " of memory, but ",
      FormatBytes(available), " of the daemon's ", FormatBytes(limit_),
      " are available; use smaller batches or raise ",
      on_gpu ? "--gpu-memory-limit" : "--memory-limit"));
}

absl::StatusOr<MemoryBudget::Charge> MemoryBudget::Take(size_t bytes) {
  for (size_t used = used_;; used = used_) {
    if (bytes <= limit_ - used) {
      if (used_.compare_exchange_weak(used, used + bytes)) return Charge(this, Refund{bytes});
    } else if (bytes > limit_ || !reclaim_ || !reclaim_()) {
      const absl::Status refusal = Refusal(bytes, limit_ - used);
      return bytes > limit_ ? refusal : Transient(refusal);
    }
  }
}

absl::StatusOr<std::byte*> Buffer::Reserve(size_t bytes, MemoryBudget& budget) {
  if (data_ != nullptr && bytes <= capacity_) return data_.get();
  constexpr size_t kAlignment = 64;
  const size_t capacity = RoundUp(std::max<size_t>(WithHeadroom(bytes), 1), kAlignment);
  *this = Buffer();
  FEEDLINE_ASSIGN(MemoryBudget::Charge charge, budget.Take(capacity));
  data_.reset(static_cast<std::byte*>(std::aligned_alloc(kAlignment, capacity)));
  if (data_ == nullptr) return SystemError(ENOMEM, "cannot allocate " + FormatBytes(capacity));
  charge_ = std::move(charge);
  capacity_ = capacity;
  return data_.get();
}

void Buffer::Trim(size_t bytes) {
  if (capacity_ > bytes) *this = Buffer();
}

}  // namespace feedline::engine
