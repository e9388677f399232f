// Finds a file whose name is written in another Unicode form than the disk has.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <string>
#include <string_view>

#include "core/graph/value.h"
#include "core/storage/storage.h"

namespace feedline::engine {

// It reads a folder only for a name that has two forms, and then only once. Not thread-safe.
class DiskNames {
 public:
  DiskNames(const Storage& files, std::string root) : files_(files), root_(std::move(root)) {}

  // Returns `name`, which starts at the root, as the disk spells it. Each part of it that exists as
  // it is written, or that exists in no form, stays as it is.
  std::string Find(std::string_view name);

 private:
  // Those of a folder's entries that have two forms.
  struct Entries {
    absl::flat_hash_set<std::string> composed;
    // The rest, by their NFC.
    absl::flat_hash_map<std::string, Strings> others;
  };

  const Entries& EntriesOf(const std::string& folder);

  const Storage& files_;
  const std::string root_;
  absl::flat_hash_map<std::string, Entries> folders_;
};

}  // namespace feedline::engine
