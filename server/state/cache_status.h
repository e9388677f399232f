// Opens the daemon's cache folder, and describes it.
#pragma once

#include <memory>

#include "core/cache/disk_cache.h"
#include "core/storage/local_storage.h"
#include "feedline/v1/service.pb.h"
#include "server/state/options.h"

namespace feedline::engine {

// An error says why the daemon has no cache, which does not stop it from running. `is_shared` says
// whether it serves anyone but its owner.
absl::StatusOr<std::shared_ptr<DiskCache>> OpenCache(const DaemonOptions& options,
                                                     const LocalStorage& files, bool is_shared,
                                                     MemoryBudget& budget);

v1::CacheStatus DescribeCache(const absl::StatusOr<std::shared_ptr<DiskCache>>& cache);

}  // namespace feedline::engine
