#include "core/storage/index_store.h"

namespace feedline::engine {

struct IndexStore::Entry {
  Mutex making;
  Untyped index ABSL_GUARDED_BY(making);
};

std::shared_ptr<IndexStore::Entry> IndexStore::EntryFor(const Key& key) {
  const MutexLock lock(mutex_);
  std::shared_ptr<Entry> entry = entries_[key].lock();
  if (entry != nullptr) return entry;
  entry.reset(new Entry(), [this, key](const Entry* unused) {
    delete unused;
    const MutexLock erasing(mutex_);
    // Another entry may have taken the key in the meantime.
    if (entries_[key].expired()) entries_.erase(key);
  });
  entries_[key] = entry;
  return entry;
}

IndexStore::UntypedOr IndexStore::FindOrMakeUntyped(const Key& key,
                                                    absl::FunctionRef<UntypedOr()> make) {
  const std::shared_ptr<Entry> entry = EntryFor(key);
  const MutexLock lock(entry->making);
  if (entry->index == nullptr) {
    FEEDLINE_ASSIGN(entry->index, make());
  }
  return Untyped(entry, entry->index.get());
}

}  // namespace feedline::engine
