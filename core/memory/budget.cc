#include "core/memory/budget.h"

#include <absl/strings/cord.h>

#include "core/base/task.h"
#include "core/memory/block_pool.h"
#include "core/memory/heap_account.h"
#include "core/memory/resident.h"

namespace feedline::engine {
namespace {

constexpr const char* kQuotaKey = "feedline/quota";
// Another thread may take the memory that this one has waited for, so it waits more than once.
constexpr int kMaxWaits = 16;

}  // namespace

void MemoryBudget::Refund::operator()(MemoryBudget* budget) const {
  for (; budget != nullptr; budget = budget->whole_) {
    budget->used_ -= bytes;
    if (is_standing) budget->standing_ -= bytes;
  }
}

MemoryBudget::MemoryBudget(size_t limit, Kind kind)
    : limit_(limit), kind_(kind), blocks_(std::make_unique<BlockPool>()) {}

MemoryBudget::MemoryBudget(size_t limit, MemoryBudget& whole)
    : limit_(limit), kind_(Kind::kHost), whole_(&whole) {}

MemoryBudget::~MemoryBudget() = default;

std::string MemoryBudget::Advice() const {
  if (kind_ == Kind::kGpu) return "raise --gpu-memory-limit";
  return whole_ != nullptr ? "raise --user-memory-limit" : "raise --memory-limit";
}

absl::Status MemoryBudget::Refusal(size_t needed, size_t available) const {
  const bool is_quota = whole_ != nullptr;
  absl::Status refusal = absl::ResourceExhaustedError(
      absl::StrCat("needs ", FormatBytes(needed),
                   kind_ == Kind::kGpu ? " of GPU memory, but " : " of memory, but ",
                   FormatBytes(available), is_quota ? " of this user's " : " of the daemon's ",
                   FormatBytes(limit_), " are available; use smaller batches or ", Advice()));
  if (is_quota) refusal.SetPayload(kQuotaKey, absl::Cord());
  return refusal;
}

bool MemoryBudget::IsRefusalByQuota(const absl::Status& status) {
  return status.GetPayload(kQuotaKey).has_value();
}

absl::StatusOr<MemoryBudget::Charge> MemoryBudget::Take(size_t bytes) {
  absl::StatusOr<Charge> charge = Count(bytes);
  ShedSpareMemory();
  return charge;
}

absl::StatusOr<MemoryBudget::Charge> MemoryBudget::Count(size_t bytes, bool may_reclaim) {
  MemoryCredit* const credit = Task::Current().credit;
  const bool has_credit = credit != nullptr && credit->charge_.get() == this;
  const size_t drawn = has_credit ? std::min(bytes, credit->charge_.get_deleter().bytes) : 0;
  const size_t added = bytes - drawn;
  FEEDLINE_RETURN_IF_ERROR(CountHere(added, may_reclaim));
  if (whole_ != nullptr) {
    if (absl::Status status = whole_->CountHere(added, may_reclaim); !status.ok()) {
      used_ -= added;
      return status;
    }
  }
  if (has_credit) credit->charge_.get_deleter().bytes -= drawn;
  return Charge(this, Refund{bytes, false});
}

absl::Status MemoryBudget::CountHere(size_t bytes, bool may_reclaim) {
  if (bytes > limit_) return Refusal(bytes, limit_ - used_);
  const auto& await_memory = Task::Current().await_memory;
  const auto fits = [&] { return bytes <= limit_ - used_; };
  for (int waits = 0;;) {
    size_t used = used_;
    if (bytes <= limit_ - used) {
      if (used_.compare_exchange_weak(used, used + bytes)) return absl::OkStatus();
      continue;
    }
    const UncountedHeap uncounted;  // What reclaiming frees is not this task's.
    if (may_reclaim && reclaim_ && reclaim_()) continue;
    if (may_reclaim && await_memory && ++waits <= kMaxWaits && await_memory(*this, bytes, fits))
      continue;
    if (!fits()) return Transient(Refusal(bytes, limit_ - used_));
  }
}

absl::Status MemoryBudget::ResizeStanding(Charge& charge, size_t bytes) {
  return Resize(charge, bytes, /*may_reclaim=*/true);
}

bool MemoryBudget::TryResizeStanding(Charge& charge, size_t bytes) {
  return Resize(charge, bytes, /*may_reclaim=*/false).ok();
}

absl::Status MemoryBudget::Resize(Charge& charge, size_t bytes, bool may_reclaim) {
  const size_t before = charge != nullptr ? charge.get_deleter().bytes : 0;
  if (bytes <= before) {
    if (charge != nullptr) Refund{before - bytes, true}(this);
    charge.get_deleter().bytes = bytes;
    return absl::OkStatus();
  }
  const auto refusal = [&](const MemoryBudget& by, size_t available) {
    return absl::ResourceExhaustedError(
        absl::StrCat("needs at least ", FormatBytes(bytes),
                     " of memory for its graph and listings, but ", FormatBytes(before + available),
                     by.whole_ != nullptr ? " of this user's " : " of the daemon's ",
                     FormatBytes(by.limit_), " are available for those; ", by.Advice()));
  };
  const size_t more = bytes - before;
  for (const MemoryBudget* budget = this; budget != nullptr; budget = budget->whole_) {
    const size_t ceiling = budget->limit_ - budget->limit_ / 8;
    const size_t room = ceiling - std::min<size_t>(budget->standing_, ceiling);
    if (more > room) return refusal(*budget, room);
  }
  absl::StatusOr<Charge> added = Count(more, may_reclaim);
  if (!added.ok()) {
    const MemoryBudget& by = IsRefusalByQuota(added.status()) ? *this : root();
    return refusal(by, by.limit_ - by.used_);
  }
  for (MemoryBudget* budget = this; budget != nullptr; budget = budget->whole_)
    budget->standing_ += more;
  std::ignore = charge.release();
  charge = Charge(added->release(), Refund{bytes, true});
  ShedSpareMemory();
  return absl::OkStatus();
}

void MemoryBudget::ShedSpareMemory() {
  if (kind_ == Kind::kGpu) return;
  const MemoryBudget& whole = root();
  const size_t room = whole.limit_ - whole.used_;
  const size_t in_blocks = whole.blocks_->spare_bytes();
  if (in_blocks > room) whole.blocks_->Release(in_blocks - room);
  // Dropping pages costs a system call for each mapping, so a few may stay beyond the limit.
  if (MappedPages::AllBytes() > room - std::min(in_blocks, room) + whole.limit_ / 32)
    MappedPages::DropAll();
}

void MemoryCredit::Add(MemoryBudget::Charge charge) {
  if (charge == nullptr) return;
  if (charge_ != nullptr)
    charge.get_deleter().bytes += std::exchange(charge_.get_deleter().bytes, 0);
  charge_ = std::move(charge);
}

}  // namespace feedline::engine
