// What the daemon has learnt from files, such as where an archive's members lie. Operators get the
// store through OpContext, so that all pipelines share one copy of each index.
#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <memory>
#include <string>
#include <typeindex>
#include <utility>

#include "common/mutex.h"
#include "core/base/status.h"
#include "core/memory/heap_account.h"

namespace feedline::engine {

// Thread-safe. It must outlive the indexes that it hands out.
class IndexStore {
 public:
  // Returns the Index that an earlier call made for `key`, if some pipeline still uses it, or else
  // calls `make`. So the ranks of a job, which start together, read a file once and keep one copy.
  // The key must change with the file.
  //
  // Calls that arrive while `make` runs get its result, and its task counts as cancelled only once
  // all of theirs are. A `make` that hangs holds up only its own key. The index is charged to the
  // task that made it.
  template <typename Index, typename Make>
  absl::StatusOr<std::shared_ptr<const Index>> FindOrMake(const std::string& key, Make make) {
    return FindOrMake<Index>(key, make, [](const Index& /*made*/) { return true; });
  }

  // Does the same for an index that depends on more than its key, such as a folder's listing.
  // Unless `may_keep` accepts the index, it goes only to the calls that have waited for it.
  template <typename Index, typename Make, typename MayKeep>
  absl::StatusOr<std::shared_ptr<const Index>> FindOrMake(const std::string& key, Make make,
                                                          MayKeep may_keep) {
    const auto make_untyped = [&]() -> absl::StatusOr<Made> {
      FEEDLINE_ASSIGN(const std::shared_ptr<const Index> index, MakeCharged<Index>(make));
      return Made{index, may_keep(*index)};
    };
    FEEDLINE_ASSIGN(const Untyped index, FindOrMakeUntyped({typeid(Index), key}, make_untyped));
    return std::static_pointer_cast<const Index>(index);
  }

  // Adds an index that covers many files and lives as long as the store, such as that of JPEGs.
  // There is at most one of each type.
  template <typename Index>
  void Install(const std::shared_ptr<Index>& index) {
    const MutexLock lock(mutex_);
    installed_.try_emplace(typeid(Index), index);
  }

  // Returns null if none of that type was installed.
  template <typename Index>
  Index* Installed() const {
    const MutexLock lock(mutex_);
    const auto found = installed_.find(typeid(Index));
    return found == installed_.end() ? nullptr : static_cast<Index*>(found->second.get());
  }

 private:
  struct Entry;
  using Key = std::pair<std::type_index, std::string>;
  using Untyped = std::shared_ptr<const void>;
  struct Made {
    Untyped index;
    bool may_keep = false;
  };
  using MakeUntyped = absl::FunctionRef<absl::StatusOr<Made>()>;

  absl::StatusOr<Untyped> FindOrMakeUntyped(const Key& key, MakeUntyped make);
  // Returns the key's entry, and whether it is new. The caller must fill a new one.
  std::pair<std::shared_ptr<Entry>, bool> EntryFor(const Key& key);
  void Fill(const Key& key, Entry& entry, MakeUntyped make);

  mutable Mutex mutex_;
  std::map<Key, std::weak_ptr<Entry>> entries_ ABSL_GUARDED_BY(mutex_);
  std::map<std::type_index, std::shared_ptr<void>> installed_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace feedline::engine
