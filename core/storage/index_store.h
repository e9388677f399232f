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

namespace feedline::engine {

// Thread-safe. It must outlive the indexes that it hands out.
class IndexStore {
 public:
  // Returns the Index that an earlier call made for `key`, if some pipeline still uses it, or else
  // calls `make`. So the ranks of a job, which start together, read a file once and keep one copy.
  // The key must change with the file. A `make` that hangs holds up only its own key.
  template <typename Index, typename Make>
  absl::StatusOr<std::shared_ptr<const Index>> FindOrMake(const std::string& key, Make make) {
    const auto make_untyped = [&]() -> UntypedOr {
      FEEDLINE_ASSIGN(Index made, make());
      return Untyped(std::make_shared<const Index>(std::move(made)));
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
  using UntypedOr = absl::StatusOr<Untyped>;

  UntypedOr FindOrMakeUntyped(const Key& key, absl::FunctionRef<UntypedOr()> make);
  std::shared_ptr<Entry> EntryFor(const Key& key);

  mutable Mutex mutex_;
  std::map<Key, std::weak_ptr<Entry>> entries_ ABSL_GUARDED_BY(mutex_);
  std::map<std::type_index, std::shared_ptr<void>> installed_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace feedline::engine
