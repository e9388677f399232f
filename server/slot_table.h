// The slots that one client has mapped.
#pragma once

#include <absl/base/thread_annotations.h>

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "feedline/v1/service.pb.h"
#include "server/sharing/slot_pool.h"

namespace feedline::engine {

// Thread-safe. It keeps each GPU slot alive until the client says that it has unmapped it, since
// freeing one before that is undefined. A host slot's pages look after themselves.
class SlotTable {
 public:
  // Adds to `batch.new_slots` those that the client has not seen, and returns the descriptors to
  // send with them, which belong to the slots.
  std::vector<int> Introduce(const std::vector<OutputBatch>& outputs, v1::Batch& batch);
  // The slots that the client is now to be told to unmap: with that batch, or apart if it is 0.
  std::vector<uint64_t> TakeRetired(const SlotPool& pool, uint64_t batch);

  void ConfirmUnmapped(uint64_t slot);
  void ConfirmReleased(uint64_t batch);

 private:
  struct Mapped {
    std::weak_ptr<SharedSlot> slot;
    std::shared_ptr<SharedSlot> kept;
    uint64_t retired_with = 0;
  };

  std::mutex mutex_;
  std::map<uint64_t, Mapped> mapped_ ABSL_GUARDED_BY(mutex_);  // Both by slot.
  std::map<uint64_t, Mapped> unmapping_ ABSL_GUARDED_BY(mutex_);
  uint64_t retirements_seen_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace feedline::engine
