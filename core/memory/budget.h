// The daemon's memory limits, and what counts against them.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>

#include "core/base/status.h"

namespace feedline::engine {

class BlockPool;

// Memory is charged to a budget before it is allocated. What is left of the limit may be filled by
// spare memory, which is resident but can be dropped at any moment: the pool's unused blocks, and
// the pages of mapped files.
//
// Thread-safe. A budget must outlive its charges.
class MemoryBudget {
 public:
  struct Refund {
    size_t bytes;
    bool is_standing;
    void operator()(MemoryBudget* budget) const;
  };
  // A charge gives its bytes back to the budget when it is destroyed.
  using Charge = std::unique_ptr<MemoryBudget, Refund>;

  enum class Kind { kHost, kGpu };

  explicit MemoryBudget(size_t limit, Kind kind = Kind::kHost);
  // Makes one user's quota. Whatever is charged to it counts against `whole` too.
  MemoryBudget(size_t limit, MemoryBudget& whole);
  ~MemoryBudget();

  // Before Take refuses, it calls `reclaim` repeatedly, for as long as that reports that it has
  // freed something. Call OnShortage while nothing else uses the budget.
  void OnShortage(std::function<bool()> reclaim) { reclaim_ = std::move(reclaim); }
  // Returns the error for a request of `needed` bytes when only `available` bytes are left.
  absl::Status Refusal(size_t needed, size_t available) const;
  static bool IsRefusalByQuota(const absl::Status& status);

  // This may block, if the thread's task waits for memory. See Task::await_memory.
  absl::StatusOr<Charge> Take(size_t bytes);
  // Standing memory is that which no batch can make give way, such as a listing. It may take seven
  // eighths of the limit, so that a neighbour's small batches always find room.
  //
  // Changes a standing charge, which may be empty, to `bytes`.
  absl::Status ResizeStanding(Charge& charge, size_t bytes);
  // Does the same, but only if the memory is free now. It never evicts or blocks.
  bool TryResizeStanding(Charge& charge, size_t bytes);

  size_t limit() const { return limit_; }
  size_t used() const { return used_; }
  size_t standing() const { return standing_; }

  // These concern the daemon's whole budget, even if they are called on a quota.
  BlockPool& blocks() { return *root().blocks_; }
  // Drops spare memory until it fits into what is left of the limit.
  void ShedSpareMemory();

 private:
  friend class Buffer;

  MemoryBudget& root() { return whole_ != nullptr ? *whole_ : *this; }
  // Charges as Take does, but sheds nothing.
  absl::StatusOr<Charge> Count(size_t bytes, bool may_reclaim = true);
  absl::Status CountHere(size_t bytes, bool may_reclaim);
  absl::Status Resize(Charge& charge, size_t bytes, bool may_reclaim);
  std::string Advice() const;

  const size_t limit_;
  const Kind kind_;
  MemoryBudget* const whole_ = nullptr;
  const std::unique_ptr<BlockPool> blocks_;  // A quota has none of its own.
  std::function<bool()> reclaim_;
  std::atomic<size_t> used_ = 0;
  std::atomic<size_t> standing_ = 0;
};

// Holds the charges of memory that is about to be freed, so that its successor can take them over.
// If they went back to the budget in between, a neighbour could take the room while the old memory
// is still resident. See Task::credit.
class MemoryCredit {
 public:
  // All charges must be to one budget, and none may be standing. An empty one adds nothing.
  void Add(MemoryBudget::Charge charge);

 private:
  friend class MemoryBudget;

  MemoryBudget::Charge charge_;
};

}  // namespace feedline::engine
