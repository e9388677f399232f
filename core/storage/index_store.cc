#include "core/storage/index_store.h"

#include <atomic>
#include <chrono>

#include "core/storage/descriptor_shortage.h"

namespace feedline::engine {

struct IndexStore::Entry {
  // Returns false if the calling thread's task is cancelled before the entry is filled.
  bool AwaitFilling() {
    const MutexLock lock(mutex);
    ++waiters;
    while (!is_filled && !IsTaskCancelled())
      filled.WaitUntil(mutex, std::chrono::steady_clock::now() + std::chrono::milliseconds(50));
    --waiters;
    return is_filled;
  }

  const MemoryBudget* const charged_to = Task::Current().budget;
  std::atomic<int> waiters = 0;
  Mutex mutex;
  CondVar filled;
  bool is_filled ABSL_GUARDED_BY(mutex) = false;
  absl::StatusOr<Made> made;  // This does not change once the entry is filled.
};

std::pair<std::shared_ptr<IndexStore::Entry>, bool> IndexStore::EntryFor(const Key& key) {
  // The key may be large, and a counted allocation must not wait for memory under the lock.
  const UncountedHeap uncounted;
  const MutexLock lock(mutex_);
  std::shared_ptr<Entry> entry = entries_[key].lock();
  if (entry != nullptr) return {entry, false};
  entry.reset(new Entry(), [this, key](const Entry* unused) {
    const UncountedHeap freeing;
    delete unused;
    const MutexLock erasing(mutex_);
    // Another entry may have taken the key in the meantime.
    if (entries_[key].expired()) entries_.erase(key);
  });
  entries_[key] = entry;
  return {entry, true};
}

void IndexStore::Fill(const Key& key, Entry& entry, MakeUntyped make) {
  const Task& own = Task::Current();
  std::atomic<bool> have_all_left = false;
  Task shared = own;
  shared.is_cancelled = [&] {
    if (entry.waiters == 0 && own.is_cancelled && own.is_cancelled()) have_all_left = true;
    return have_all_left.load();
  };
  {
    const ScopedTask scope(shared);
    const DescriptorShortageWatch shortage;
    entry.made = Guarded(make);
    if (const absl::Status status = shortage.Check(); !status.ok()) entry.made = status;
  }
  if (!entry.made.ok() || !entry.made->may_keep) {
    const MutexLock lock(mutex_);
    entries_.erase(key);
  }
  const MutexLock lock(entry.mutex);
  entry.is_filled = true;
  entry.filled.NotifyAll();
}

absl::StatusOr<IndexStore::Untyped> IndexStore::FindOrMakeUntyped(const Key& key,
                                                                  MakeUntyped make) {
  while (true) {
    const auto [entry, is_new] = EntryFor(key);
    if (is_new) Fill(key, *entry, make);
    if (!entry->AwaitFilling()) return absl::CancelledError("the client has left");
    if (entry->made.ok()) return Untyped(entry, entry->made->index.get());
    // A failure that concerns only the other caller is no answer for this one.
    const absl::Status& failure = entry->made.status();
    const bool is_theirs =
        absl::IsCancelled(failure) ||
        (absl::IsResourceExhausted(failure) && entry->charged_to != Task::Current().budget);
    if (is_new || !is_theirs) return failure;
  }
}

}  // namespace feedline::engine
