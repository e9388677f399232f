// Pipelines that clients fetch by name. A name holds only the graph: sharing comes from the hash.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/mutex.h"
#include "core/storage/data_access.h"
#include "feedline/v1/service.pb.h"

namespace feedline::engine {

// Holds one user's named pipelines. Thread-safe.
class NamedPipelines {
 public:
  explicit NamedPipelines(std::optional<int> quota) : quota_(quota) {}

  // Submitting the same pipeline again changes nothing. Another pipeline under a name in use is
  // refused. The graph is charged to the budget of the thread's task.
  absl::StatusOr<v1::PipelineInfo> Submit(v1::NamedPipeline named, const DataAccess& access);
  absl::StatusOr<v1::NamedPipeline> Get(const std::string& name) const;
  absl::Status Forget(const std::string& name);
  // Lists the pipelines without their graphs.
  v1::ListNamedResponse List() const;
  bool empty() const;

 private:
  absl::Status Unknown(const std::string& name) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::optional<int> quota_;
  mutable Mutex mutex_;
  std::map<std::string, v1::NamedPipeline> by_name_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, MemoryBudget::Charge> charges_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace feedline::engine
