// One stream's slots.
#pragma once

#include <absl/synchronization/mutex.h>

#include <memory>
#include <vector>

#include "core/exec/plan.h"
#include "server/shared_slot.h"

namespace feedline::engine {

// Thread-safe. It must outlive the slots that it hands out, which come back when dropped. A slot
// is reused, so that each process maps it once, and retired only when a batch outgrows it.
class SlotPool final : public SlotSource {
 public:
  SlotPool(const Plan& plan, int batch_size, MemoryBudget& budget, cuda::Device* device);

  // Sets aside slots for the host outputs of fixed size, so that the stream cannot run out of
  // them later. Returns for how many batches: `wanted`, or fewer if that would fill the budget
  // beyond half, which is kept for later clients' first batch. Fails if not even one fits.
  absl::StatusOr<int> Reserve(int wanted);

  // The result is a SharedSlot.
  absl::StatusOr<std::shared_ptr<Slot>> Acquire(int output, size_t bytes) override;

  struct Retired {
    std::vector<uint64_t> ids;
    // Freeing these is undefined until the client has closed its mappings.
    std::vector<std::unique_ptr<SharedSlot>> gpu_slots;
  };
  // Those retired since the last call.
  Retired TakeRetired();

 private:
  struct Output {
    bool on_gpu = false;
    std::optional<size_t> fixed_bytes;  // Of a full batch.
  };

  absl::StatusOr<std::unique_ptr<SharedSlot>> NewSlot(const Output& output, size_t bytes);
  std::unique_ptr<SharedSlot> TakeFree(int output, size_t bytes);
  void PutFree(int output, std::unique_ptr<SharedSlot> slot);

  MemoryBudget& budget_;
  cuda::Device* const device_;
  std::vector<Output> outputs_;

  absl::Mutex mutex_;
  // By output. Last in, first out: a slot that is never needed is never touched, and costs no page.
  std::vector<std::vector<std::unique_ptr<SharedSlot>>> free_ ABSL_GUARDED_BY(mutex_);
  Retired retired_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace feedline::engine
