// Charges graphs, listings and indexes to the memory limit, with no help from the code that builds
// them. The daemon's operator new reports to the account of the thread's task, so whatever is
// built inside RunCharged is counted, also by a plugin or a library.
#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "common/mutex.h"
#include "core/base/task.h"
#include "core/memory/budget.h"

namespace feedline::engine {

// Thread-safe.
class HeapAccount {
 public:
  // An allocation of this size is charged before it is made, and may throw AllocationRefused.
  // Smaller ones are made in places that must not fail, so they are charged at the next CheckTask.
  static constexpr size_t kLargeAllocation = size_t{256} << 10;

  explicit HeapAccount(MemoryBudget& budget) : budget_(budget) {}

  void Add(int64_t bytes) { bytes_.fetch_add(bytes, std::memory_order_relaxed); }
  // Makes the charge equal to what has been counted, plus `upcoming` bytes. This may block.
  absl::Status Settle(size_t upcoming = 0);
  MemoryBudget::Charge TakeCharge();

 private:
  MemoryBudget& budget_;
  std::atomic<int64_t> bytes_ = 0;
  Mutex mutex_;
  MemoryBudget::Charge charge_ ABSL_GUARDED_BY(mutex_);
};

// While this lives, nothing that the thread allocates or frees is counted.
class UncountedHeap {
 public:
  UncountedHeap() : scope_(task_) {}

 private:
  const Task& outer_ = Task::Current();
  // These hold references only, so that making the task allocates nothing.
  const Task task_{
      .is_cancelled = [this] { return outer_.is_cancelled && outer_.is_cancelled(); },
      .budget = outer_.budget,
      .await_memory =
          [this](const MemoryBudget& short_of, size_t bytes, absl::FunctionRef<bool()> fits) {
            return outer_.await_memory && outer_.await_memory(short_of, bytes, fits);
          }};
  const ScopedTask scope_;
};

// Returns an error if the thread's task has been cancelled, or has allocated more than it may. Call
// it now and then in a loop that lists or parses something large.
absl::Status CheckTask();

// Runs `work`, and returns a standing charge for all that it has allocated and not freed. The
// charge is empty if the thread's task has no budget.
absl::StatusOr<MemoryBudget::Charge> RunCharged(absl::FunctionRef<absl::Status()> work);

// Returns what `make` returns, which stays charged for as long as it lives.
template <typename T, typename Make>
absl::StatusOr<std::shared_ptr<const T>> MakeCharged(Make make) {
  struct Charged {
    Charged() = default;
    Charged(const Charged&) = delete;
    // The memory is this object's own, and not that of the account which is current now.
    ~Charged() {
      const UncountedHeap uncounted;
      value.reset();
    }

    MemoryBudget::Charge charge;
    std::unique_ptr<const T> value;
  };
  const auto charged = std::make_shared<Charged>();
  const auto fill = [&]() -> absl::Status {
    FEEDLINE_ASSIGN(T made, make());
    charged->value = std::make_unique<const T>(std::move(made));
    return absl::OkStatus();
  };
  FEEDLINE_ASSIGN(charged->charge, RunCharged(fill));
  return std::shared_ptr<const T>(charged, charged->value.get());
}

}  // namespace feedline::engine
