// What was learnt from a file, kept for as long as any pipeline uses it.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "core/base/status.h"

namespace feedline::engine {

// Returns the Index that an earlier call made for `key`, if it is still alive, or else calls
// `make`. So the ranks of a job, which start together, read a file once and keep one copy. The key
// must change with the file. Thread-safe; a `make` that hangs holds up only its own key.
template <typename Index, typename Make>
absl::StatusOr<std::shared_ptr<const Index>> SharedIndex(const std::string& key, Make make) {
  struct Entry {
    std::mutex making;
    std::unique_ptr<const Index> index;
  };
  static auto& mutex = *new std::mutex();
  static auto& entries = *new std::map<std::string, std::weak_ptr<Entry>>();

  std::shared_ptr<Entry> entry;
  {
    const std::lock_guard lock(mutex);
    entry = entries[key].lock();
    if (entry == nullptr) {
      entry.reset(new Entry(), [key](const Entry* dead) {
        delete dead;
        const std::lock_guard erasing(mutex);
        if (entries[key].expired()) entries.erase(key);
      });
      entries[key] = entry;
    }
  }
  const std::lock_guard lock(entry->making);
  if (entry->index == nullptr) {
    FEEDLINE_ASSIGN(Index made, make());
    entry->index = std::make_unique<const Index>(std::move(made));
  }
  return std::shared_ptr<const Index>(entry, entry->index.get());
}

}  // namespace feedline::engine
