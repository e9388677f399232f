#pragma once

#include "core/exec/batch.h"
#include "core/tensor/buffer.h"

namespace feedline::engine {

// Slots for an executor that serves no client.
class HeapSlots final : public SlotSource {
 public:
  explicit HeapSlots(MemoryBudget& budget) : budget_(budget) {}

  absl::StatusOr<std::shared_ptr<Slot>> Acquire(int /*output*/, size_t bytes) override {
    auto slot = std::make_shared<HeapSlot>();
    FEEDLINE_ASSIGN(slot->start, slot->buffer.Reserve(bytes, budget_));
    slot->bytes = bytes;
    return slot;
  }

 private:
  struct HeapSlot final : Slot {
    std::byte* data() const override { return start; }
    size_t size() const override { return bytes; }
    Buffer buffer;
    size_t bytes = 0;
    std::byte* start = nullptr;
  };

  MemoryBudget& budget_;
};

}  // namespace feedline::engine
