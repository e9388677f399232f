#include "server/sharing/slot_pool.h"

namespace feedline::engine {

SlotPool::SlotPool(const Plan& plan, int batch_size, Tiers tiers, GpuSharing gpu,
                   MakeRoom make_room)
    : tiers_(tiers), gpu_(gpu), make_room_(std::move(make_room)), spare_(plan.outputs.size()) {
  for (int index = 0; index < std::ssize(plan.outputs); ++index) {
    const auto& [spec, on_gpu] = plan.data[plan.outputs[index]];
    Output& output = outputs_.emplace_back(Output{on_gpu});
    if (spec.HasFixedShape() && plan.FirstOutputLike(index) == index) {
      output.fixed_bytes = batch_size * Volume(spec.shape) * SizeOf(spec.dtype);
    }
  }
}

SlotPool::~SlotPool() { DropSpares(); }

Footprint SlotPool::FixedBytes() const {
  Footprint bytes{};
  for (const auto& [on_gpu, fixed_bytes] : outputs_) {
    if (fixed_bytes)
      bytes[on_gpu] += static_cast<int64_t>(SharedSlot::SizeFor(*fixed_bytes, on_gpu));
  }
  return bytes;
}

absl::StatusOr<std::shared_ptr<Slot>> SlotPool::Acquire(int output, size_t bytes) {
  absl::StatusOr<std::shared_ptr<SharedSlot>> slot = FindOrMake(output, bytes);
  if (!slot.ok()) return WithContext(slot.status(), absl::StrCat("output ", output));
  Slot* const address = slot->get();
  return std::shared_ptr<Slot>(address,
                               [this, output, owner = *std::move(slot)](Slot* /*slot*/) mutable {
                                 TakeBack(output, std::move(owner));
                               });
}

absl::StatusOr<std::shared_ptr<SharedSlot>> SlotPool::FindOrMake(int output, size_t bytes) {
  const auto& [on_gpu, fixed_bytes] = outputs_[output];
  Tier& tier = *tiers_[on_gpu];
  size_t size = fixed_bytes.value_or(WithHeadroom(bytes));
  do {
    if (std::shared_ptr<SharedSlot> spare = TakeSpare(output, bytes)) return spare;
  } while (make_room_(*this, tier, static_cast<int64_t>(size)));

  if (!fixed_bytes && size > tier.budget.limit() - tier.budget.used()) size = bytes;
  FEEDLINE_ASSIGN(std::shared_ptr<SharedSlot> slot,
                  on_gpu ? SharedSlot::OnGpu(size, gpu_) : SharedSlot::OnHost(size, tier.budget));
  Count(*slot, +1);
  return slot;
}

std::shared_ptr<SharedSlot> SlotPool::TakeSpare(int output, size_t bytes) {
  const MutexLock lock(mutex_);
  for (std::vector<std::shared_ptr<SharedSlot>>& spare = spare_[output]; !spare.empty();) {
    std::shared_ptr<SharedSlot> slot = std::move(spare.back());
    spare.pop_back();
    // One huge sample must not in time make every slot huge.
    const bool oversized =
        !outputs_[output].fixed_bytes && slot->size() > 4 * bytes + (size_t{8} << 20);
    if (slot->size() >= bytes && !oversized) return slot;
    Retire(*slot);
  }
  return nullptr;
}

void SlotPool::TakeBack(int output, std::shared_ptr<SharedSlot> slot) {
  if (slot->is_retired()) return;  // It was abandoned.
  if (slot->is_frozen()) return Retire(*slot);
  const MutexLock lock(mutex_);
  spare_[output].push_back(std::move(slot));
}

void SlotPool::Abandon(Slot& slot) {
  auto& shared = static_cast<SharedSlot&>(slot);
  if (shared.DropMemory()) Retire(shared);
}

bool SlotPool::DropSpare(const Tier& tier) {
  const MutexLock lock(mutex_);
  std::vector<std::shared_ptr<SharedSlot>>* largest = nullptr;
  for (size_t output = 0; output < outputs_.size(); ++output) {
    std::vector<std::shared_ptr<SharedSlot>>& spare = spare_[output];
    if (spare.empty() || !tier.Holds(tiers_[outputs_[output].on_gpu])) continue;
    if (largest == nullptr || spare.back()->size() > largest->back()->size()) largest = &spare;
  }
  if (largest == nullptr) return false;
  Retire(*largest->back());
  largest->pop_back();
  return true;
}

void SlotPool::DropSpares() {
  for (const Tier* tier : tiers_) {
    while (tier != nullptr && DropSpare(*tier)) continue;
  }
}

void SlotPool::Count(const SharedSlot& slot, int sign) {
  for (Tier* tier = tiers_[slot.on_gpu()]; tier != nullptr; tier = tier->whole) {
    tier->slot_bytes += sign * static_cast<int64_t>(slot.size());
    tier->slots += sign;
  }
}

void SlotPool::Retire(SharedSlot& slot) {
  Count(slot, -1);
  slot.Retire();
  ++retirements_;
}

}  // namespace feedline::engine
