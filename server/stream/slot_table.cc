#include "server/stream/slot_table.h"

#include <utility>

namespace feedline::engine {

std::vector<int> SlotTable::Introduce(const std::vector<OutputBatch>& outputs, v1::Batch& batch) {
  const MutexLock lock(mutex_);
  std::vector<int> fds;
  for (const OutputBatch& output : outputs) {
    SharedSlot& slot = SharedSlot::Of(output);
    if (mapped_.contains(slot.id())) continue;
    mapped_[slot.id()] = {slot.weak_from_this(), slot.on_gpu() ? slot.shared_from_this() : nullptr};
    v1::Slot& added = *batch.add_new_slots();
    added.set_id(slot.id());
    added.set_size(slot.size());
    added.set_cuda_handle(slot.cuda_handle());
    added.set_is_gpu_descriptor(slot.on_gpu() && slot.cuda_handle().empty());
    if (slot.cuda_handle().empty()) fds.push_back(slot.fd());
  }
  return fds;
}

std::vector<uint64_t> SlotTable::TakeRetired(const SlotPool& pool) {
  const MutexLock lock(mutex_);
  std::vector<uint64_t> retired;
  const uint64_t retirements = pool.retirements();
  if (std::exchange(retirements_seen_, retirements) == retirements) return retired;
  for (const auto& [id, entry] : mapped_) {
    const std::shared_ptr<SharedSlot> slot = entry.slot.lock();
    if (slot == nullptr || slot->is_retired()) retired.push_back(id);
  }
  for (const uint64_t id : retired) {
    auto node = mapped_.extract(id);
    if (node.mapped().kept != nullptr) unmapping_.insert(std::move(node));
  }
  return retired;
}

void SlotTable::ConfirmUnmapped(uint64_t slot) {
  const MutexLock lock(mutex_);
  unmapping_.erase(slot);
}

}  // namespace feedline::engine
