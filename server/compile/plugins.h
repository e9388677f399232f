#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/storage/storage.h"

namespace feedline::engine {

// Adds a library's operators and its storage layer, for good. Call it before any thread looks
// operators up.
absl::Status LoadPlugin(const std::string& path);
// Returns hashes of the files that were loaded, for people and for comparing replicas. The text is
// empty if there are none.
std::string PluginDigests();

// The plugins' storage layers, in front of `base`, which must outlive them.
class LayeredStorage {
 public:
  explicit LayeredStorage(const Storage& base);
  LayeredStorage(const LayeredStorage&) = delete;
  ~LayeredStorage();

  // Returns the layer of the last plugin that has one, or else the base.
  const Storage& front() const { return layers_.empty() ? base_ : *layers_.back(); }

 private:
  const Storage& base_;
  std::vector<std::unique_ptr<Storage>> layers_;
};

}  // namespace feedline::engine
