// One pipeline's slots.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "common/mutex.h"
#include "core/plan/plan.h"
#include "server/sharing/shared_slot.h"
#include "server/sharing/tier.h"

namespace feedline::engine {

// Thread-safe. The pool must outlive the slots that it hands out, which come back when dropped. A
// slot is reused, so that each process maps it once, until it is outgrown or frozen, or its memory
// is wanted elsewhere.
class SlotPool final : public SlotSource {
 public:
  // Frees something on that tier if one more slot of that size would be too much for the cache.
  // Returns whether it did. No lock is held when it is called.
  using MakeRoom = std::function<bool(const SlotPool& asker, const Tier& tier, int64_t bytes)>;

  SlotPool(const Plan& plan, int batch_size, Tiers tiers, GpuSharing gpu, MakeRoom make_room);
  ~SlotPool() override;

  // Returns the bytes that one batch's outputs of fixed size take.
  Footprint FixedBytes() const;

  // The result is a SharedSlot.
  absl::StatusOr<std::shared_ptr<Slot>> Acquire(int output, size_t bytes) override;
  void Abandon(Slot& slot) override;
  // Retires the largest slot on that tier that is not in use. Returns whether there was one.
  bool DropSpare(const Tier& tier);
  void DropSpares();
  // Returns how many slots the pool has retired so far.
  uint64_t retirements() const { return retirements_; }

 private:
  struct Output {
    bool on_gpu = false;
    // If the output's shape is fixed, this is its size in a full batch.
    std::optional<size_t> fixed_bytes;
  };

  absl::StatusOr<std::shared_ptr<SharedSlot>> FindOrMake(int output, size_t bytes);
  std::shared_ptr<SharedSlot> TakeSpare(int output, size_t bytes);
  void TakeBack(int output, std::shared_ptr<SharedSlot> slot);
  void Count(const SharedSlot& slot, int sign);
  void Retire(SharedSlot& slot);

  const Tiers tiers_;
  const GpuSharing gpu_;
  const MakeRoom make_room_;
  std::vector<Output> outputs_;
  std::atomic<uint64_t> retirements_ = 0;

  Mutex mutex_;
  // Each output has a stack of spare slots. The last to come back is the first to go out, while it
  // is still in the CPU's cache.
  std::vector<std::vector<std::shared_ptr<SharedSlot>>> spare_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace feedline::engine
