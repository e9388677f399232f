// Keeps the results of the client's functions in the sample cache, if the user has named them for
// that. An entry's key is made of the user, that name, and the bytes of the function's inputs.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/cache/disk_cache.h"
#include "core/plan/plan.h"

namespace feedline::engine {

// Thread-safe.
class FunctionCache {
 public:
  // Gives an output its shape and its memory.
  using Allocate = absl::FunctionRef<absl::StatusOr<std::byte*>(int data, const Shape& shape)>;
  using ViewOf = absl::FunctionRef<const TensorView&(int data)>;

  // Returns null if there is nothing to keep, or nowhere to keep it.
  static std::unique_ptr<FunctionCache> Create(DiskCache* disk, const Plan& plan,
                                               const std::string& user, size_t memory_limit);
  FunctionCache(DiskCache& disk, const Plan& plan, std::string user, size_t max_entry_bytes)
      : disk_(disk),
        plan_(plan),
        user_(std::move(user)),
        max_entry_bytes_(max_entry_bytes),
        lease_(disk.samples()) {}

  // Whether the function has a name for the cache, and nothing random feeds it.
  static bool Keeps(const Plan& plan, const PlannedOp& op);

  CacheKey KeyOf(const PlannedOp& op, ViewOf view_of) const;
  // Returns false unless all outputs were found intact.
  bool Load(const PlannedOp& op, const CacheKey& key, Allocate allocate);
  void Save(const PlannedOp& op, const CacheKey& key, ViewOf view_of);

 private:
  bool LoadOutput(int data, const CacheKey& key, Allocate allocate);

  DiskCache& disk_;
  const Plan& plan_;
  const std::string user_;
  const size_t max_entry_bytes_;
  PackStore::Lease lease_;
};

}  // namespace feedline::engine
