// Remembers where to enter each JPEG that the daemon has decoded.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common/mutex.h"
#include "core/memory/budget.h"
#include "ops/decoders/jpeg/frame.h"

namespace feedline::engine::jpeg {

struct FileMap;

// The index holds entries for the CPU's decoder, and maps for the mixed one. A file is known by a
// hash of all its bytes, so a changed file counts as another, and copies count as one. A map can
// have further keys that are quicker to work out. Nothing is ever dropped: under a shuffle, the
// file that was used longest ago is as likely to come next as any. Thread-safe.
class SeekIndex {
 public:
  using Key = std::array<uint64_t, 2>;
  // How a JPEG came to be decoded.
  enum Use { kIndexed, kFirstSight, kNoRoom, kByLibrary, kUses };

  struct Usage {
    size_t files;
    size_t bytes;
    size_t limit;
    std::array<int64_t, kUses> decodes;
  };

  // If there is a budget, the index is charged to it, and grows only while that has memory free.
  // A daemon with a DiskCache gives that one's seed, so that the two know a file by the same key.
  explicit SeekIndex(size_t limit, MemoryBudget* budget = nullptr,
                     std::optional<uint64_t> seed = std::nullopt);
  ~SeekIndex();

  Key KeyOf(std::span<const uint8_t> file) const;
  // Returns the file's entries, which are valid for as long as the index. The list is empty for a
  // file that was found to be damaged.
  std::optional<std::span<const Entry>> Find(const Key& key) const;
  bool HasRoomFor(size_t entries) const { return bytes_ + Cost(entries) <= limit_; }
  // Returns false if there is no room.
  bool Add(const Key& key, std::span<const Entry> entries);

  // Returns null if `key` has no map. Maps are valid for as long as the index.
  const FileMap* FindMap(const Key& key) const;
  // Returns the map that `key` has from now on. If there is no room, it returns null and leaves
  // `map` with the caller.
  const FileMap* AddMap(const Key& key, std::unique_ptr<FileMap>& map);
  // Gives one of this index's maps another key, if there is room.
  void AddAlias(const Key& key, const FileMap& map);

  void Count(Use use) { ++decodes_[use]; }
  Usage usage() const;

 private:
  // Returns the memory that a file's entries take, including the allocator's header and their share
  // of a hash table that has just doubled.
  static size_t Cost(size_t entries) { return entries * sizeof(Entry) + 112; }

  // Counts `bytes` more, if there is room for them.
  bool Grow(size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t limit_;
  MemoryBudget* const budget_;
  const uint64_t seed_;  // The seed is secret, so that files cannot be made to collide.
  std::atomic<size_t> bytes_ = 0;
  std::array<std::atomic<int64_t>, kUses> decodes_{};
  mutable SharedMutex mutex_;
  MemoryBudget::Charge charge_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<Key, std::vector<Entry>> files_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::unique_ptr<FileMap>> maps_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<Key, const FileMap*> map_keys_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace feedline::engine::jpeg
