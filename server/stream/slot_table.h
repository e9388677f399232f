// The slots that one client has mapped.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "common/mutex.h"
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
  // Returns the slots that the client is now to be told to unmap.
  std::vector<uint64_t> TakeRetired(const SlotPool& pool);
  void ConfirmUnmapped(uint64_t slot);

 private:
  struct Mapped {
    std::weak_ptr<SharedSlot> slot;
    std::shared_ptr<SharedSlot> kept;
  };

  Mutex mutex_;
  std::map<uint64_t, Mapped> mapped_ ABSL_GUARDED_BY(mutex_);  // Both are keyed by the slot's id.
  std::map<uint64_t, Mapped> unmapping_ ABSL_GUARDED_BY(mutex_);
  uint64_t retirements_seen_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace feedline::engine
