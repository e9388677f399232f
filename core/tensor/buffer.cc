#include "core/tensor/buffer.h"

#include <algorithm>

namespace feedline::engine {

absl::StatusOr<MemoryBudget::Charge> MemoryBudget::Take(size_t bytes) {
  size_t used = used_;
  do {
    if (bytes > limit_ - used) {
      return absl::ResourceExhaustedError(
          absl::StrCat("needs ", FormatBytes(bytes), " of memory, but ", FormatBytes(limit_ - used),
                       " of the daemon's ", FormatBytes(limit_),
                       " are available; use smaller batches or raise --memory-limit"));
    }
  } while (!used_.compare_exchange_weak(used, used + bytes));
  return Charge(this, Refund{bytes});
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
