#include "server/slot_pool.h"

#include <algorithm>

namespace feedline::engine {

SlotPool::SlotPool(const Plan& plan, int batch_size, MemoryBudget& budget, cuda::Device* device)
    : budget_(budget), device_(device), free_(plan.graph.outputs.size()) {
  for (int index = 0; index < std::ssize(plan.graph.outputs); ++index) {
    const auto& [spec, on_gpu] = plan.graph.data[plan.graph.outputs[index]];
    Output& output = outputs_.emplace_back(Output{on_gpu});
    if (spec.HasFixedShape() && plan.FirstOutputLike(index) == index) {
      output.fixed_bytes = batch_size * Volume(spec.shape) * SizeOf(spec.dtype);
    }
  }
}

absl::StatusOr<int> SlotPool::Reserve(int wanted) {
  size_t per_batch = 0;
  for (const Output& output : outputs_) {
    if (!output.on_gpu) per_batch += output.fixed_bytes.value_or(0);
  }
  if (per_batch == 0) return wanted;
  // Asked for as a whole first, so that a refusal gives the whole need.
  FEEDLINE_RETURN_IF_ERROR(WithContext(budget_.Take(per_batch).status(), "one batch"));
  const size_t share = budget_.limit() / 2 - std::min(budget_.limit() / 2, budget_.used());
  const auto batches = static_cast<int>(std::clamp<size_t>(share / per_batch, 1, wanted));
  for (int index = 0; index < std::ssize(outputs_); ++index) {
    const Output& output = outputs_[index];
    if (output.on_gpu || !output.fixed_bytes) continue;
    for (int batch = 0; batch < batches; ++batch) {
      FEEDLINE_ASSIGN(std::unique_ptr<SharedSlot> slot, NewSlot(output, 0));
      PutFree(index, std::move(slot));
    }
  }
  return batches;
}

absl::StatusOr<std::shared_ptr<Slot>> SlotPool::Acquire(int output, size_t bytes) {
  std::unique_ptr<SharedSlot> slot = TakeFree(output, bytes);
  if (slot == nullptr) {
    absl::StatusOr<std::unique_ptr<SharedSlot>> made = NewSlot(outputs_[output], bytes);
    if (!made.ok()) return WithContext(made.status(), absl::StrCat("output ", output));
    slot = *std::move(made);
  }
  return std::shared_ptr<Slot>(slot.release(), [this, output](SharedSlot* returned) {
    PutFree(output, std::unique_ptr<SharedSlot>(returned));
  });
}

SlotPool::Retired SlotPool::TakeRetired() {
  const absl::MutexLock lock(&mutex_);
  return std::exchange(retired_, {});
}

absl::StatusOr<std::unique_ptr<SharedSlot>> SlotPool::NewSlot(const Output& output, size_t bytes) {
  const size_t size = output.fixed_bytes.value_or(WithHeadroom(bytes));
  return output.on_gpu ? SharedSlot::OnGpu(size, *device_) : SharedSlot::OnHost(size, budget_);
}

std::unique_ptr<SharedSlot> SlotPool::TakeFree(int output, size_t bytes) {
  const absl::MutexLock lock(&mutex_);
  std::vector<std::unique_ptr<SharedSlot>>& free = free_[output];
  while (!free.empty()) {
    std::unique_ptr<SharedSlot> slot = std::move(free.back());
    free.pop_back();
    if (slot->size() >= bytes) return slot;
    retired_.ids.push_back(slot->id());
    if (slot->on_gpu()) retired_.gpu_slots.push_back(std::move(slot));
  }
  return nullptr;
}

void SlotPool::PutFree(int output, std::unique_ptr<SharedSlot> slot) {
  const absl::MutexLock lock(&mutex_);
  free_[output].push_back(std::move(slot));
}

}  // namespace feedline::engine
