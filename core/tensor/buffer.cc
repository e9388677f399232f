#include "core/tensor/buffer.h"

#include <absl/strings/cord.h>
#include <sys/mman.h>

#include <algorithm>

namespace feedline::engine {
namespace {

constexpr const char* kQuotaKey = "feedline/quota";

}  // namespace

absl::Status MemoryBudget::Refusal(size_t needed, size_t available) const {
  const bool on_gpu = kind_ == Kind::kGpu;
  const bool is_quota = whole_ != nullptr;
  absl::Status refusal = absl::ResourceExhaustedError(absl::StrCat(
      "needs ", FormatBytes(needed), on_gpu ? " of GPU memory, but " : " of memory, but ",
      FormatBytes(available), is_quota ? " of this user's " : " of the daemon's ",
      FormatBytes(limit_), " are available; use smaller batches or raise ",
      on_gpu     ? "--gpu-memory-limit"
      : is_quota ? "--user-memory-limit"
                 : "--memory-limit"));
  if (is_quota) refusal.SetPayload(kQuotaKey, absl::Cord());
  return refusal;
}

bool MemoryBudget::IsRefusalByQuota(const absl::Status& status) {
  return status.GetPayload(kQuotaKey).has_value();
}

absl::StatusOr<MemoryBudget::Charge> MemoryBudget::Take(size_t bytes) {
  for (size_t used = used_;; used = used_) {
    if (bytes <= limit_ - used) {
      if (!used_.compare_exchange_weak(used, used + bytes)) continue;
      absl::StatusOr<Charge> outer = whole_ != nullptr ? whole_->Take(bytes) : Charge();
      if (!outer.ok()) {
        used_ -= bytes;
        return outer;
      }
      std::ignore = outer->release();  // Our own Refund returns the bytes to both budgets.
      return Charge(this, Refund{bytes});
    }
    if (bytes > limit_ || !reclaim_ || !reclaim_()) {
      const absl::Status refusal = Refusal(bytes, limit_ - used);
      return bytes > limit_ ? refusal : Transient(refusal);
    }
  }
}

absl::StatusOr<std::byte*> Buffer::Reserve(size_t bytes, MemoryBudget& budget) {
  if (bytes > capacity_ / 4) idle_samples_ = 0;
  if (data_ != nullptr && bytes <= capacity_) return data_.get();
  constexpr size_t kAlignment = 64;
  const size_t capacity = RoundUp(std::max<size_t>(WithHeadroom(bytes), 1), kAlignment);
  *this = Buffer();
  FEEDLINE_ASSIGN(MemoryBudget::Charge charge, budget.Take(capacity));
  data_.reset(static_cast<std::byte*>(std::aligned_alloc(kAlignment, capacity)));
  if (data_ == nullptr) return SystemError(ENOMEM, "cannot allocate " + FormatBytes(capacity));
  if (capacity > kLargestKept) {
    // Ask for huge pages. Such a block is often new, and faulting in small pages costs more than
    // the work on it.
    constexpr size_t kHugePage = size_t{2} << 20;
    void* start = data_.get();
    size_t room = capacity;
    if (std::align(kHugePage, kHugePage, start, room)) madvise(start, room, MADV_HUGEPAGE);
  }
  charge_ = std::move(charge);
  capacity_ = capacity;
  return data_.get();
}

void Buffer::Trim(size_t bytes) {
  if (capacity_ > bytes) *this = Buffer();
}

void Buffer::EndSample() {
  constexpr int kPatience = 16;
  if (capacity_ > kLargestKept && ++idle_samples_ > kPatience) *this = Buffer();
}

}  // namespace feedline::engine
