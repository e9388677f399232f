// Keeps the ranks of one job from working on different listings of a dataset. Each rank lists the
// dataset when it opens its stream, and if a file came or went in between, their shards would
// overlap and have gaps.
#pragma once

#include <list>
#include <memory>
#include <set>
#include <string>

#include "common/mutex.h"
#include "server/compile/compile.h"

namespace feedline::engine {

// Thread-safe.
class RankGroups {
 public:
  // Adds a rank to its job's group until the result is destroyed. Refuses a rank whose listing
  // differs from that of a group which still lacks its shard. A group that has already had that
  // shard belongs to another run.
  absl::StatusOr<std::shared_ptr<void>> Join(const std::string& user, const v1::Open& request,
                                             const Schedule& schedule);

 private:
  // A group consists of ranks with the same user, job, readers and listing.
  struct Group {
    Digest readers;
    Cursor listing;
    // These are all shards that have joined, even if they have left since.
    std::set<int64_t> shards;
  };

  Mutex mutex_;
  std::list<std::weak_ptr<Group>> groups_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace feedline::engine
