#include "core/memory/heap_account.h"

#include <algorithm>

namespace feedline::engine {

absl::Status HeapAccount::Settle(size_t upcoming) {
  const UncountedHeap uncounted;
  const MutexLock lock(mutex_);
  const auto counted = static_cast<size_t>(std::max<int64_t>(bytes_, 0));
  return budget_.ResizeStanding(charge_, counted + std::min(upcoming, SIZE_MAX / 2));
}

MemoryBudget::Charge HeapAccount::TakeCharge() {
  const MutexLock lock(mutex_);
  return std::move(charge_);
}

absl::Status CheckTask() {
  if (IsTaskCancelled()) return absl::CancelledError("the client has left");
  HeapAccount* const account = Task::Current().heap;
  return account != nullptr ? account->Settle() : absl::OkStatus();
}

absl::StatusOr<MemoryBudget::Charge> RunCharged(absl::FunctionRef<absl::Status()> work) {
  Task task = Task::Current();
  std::optional<HeapAccount> account;
  task.heap = task.budget != nullptr ? &account.emplace(*task.budget) : nullptr;
  const ScopedTask scope(task);
  const absl::Status status = Guarded(work);
  // Reads fail once the task is cancelled, and `work` may have taken that for a fact about a file.
  if (status.ok() || IsTaskCancelled()) FEEDLINE_RETURN_IF_ERROR(CheckTask());
  FEEDLINE_RETURN_IF_ERROR(status);
  return account ? account->TakeCharge() : MemoryBudget::Charge();
}

}  // namespace feedline::engine
