// What a daemon tells a client that compares it with other replicas.
#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>

#include "common/mutex.h"
#include "feedline/v1/service.pb.h"
#include "server/compile/compile.h"
#include "server/stream/inline_batch.h"

namespace feedline::engine {

// Returns a random number that is new at each start of the daemon.
uint64_t DaemonId();

using Traits = google::protobuf::RepeatedPtrField<v1::Trait>;

struct ReplicaDescription {
  v1::Replica replica;
  Traits traits;  // These are the dataset's. AddResultTrait completes them.
};

// The daemon has one. Thread-safe.
class ReplicaDescriber {
 public:
  explicit ReplicaDescriber(IoPool& io) : io_(io) {}

  // Asks for the size of every file of the pipeline's datasets, and reads some of them.
  ReplicaDescription Describe(const CompiledPipeline& pipeline);

 private:
  using Clock = std::chrono::steady_clock;
  struct SizeScan {
    std::once_flag once;
    uint64_t hash = 0;
    std::atomic<Clock::time_point> expiry = Clock::time_point::max();
  };

  uint64_t HashOfSizes(const Dataset& dataset);
  std::shared_ptr<SizeScan> ScanFor(const std::string& identity);

  IoPool& io_;
  Mutex mutex_;
  std::map<std::string, std::shared_ptr<SizeScan>> scans_ ABSL_GUARDED_BY(mutex_);
};

// Adds to the traits of `batch` a hash of its samples' indices, shapes and bytes.
absl::Status AddResultTrait(const InlineBatch& content, v1::Batch& batch);

// Reads from the files of a few samples of `step`, and of the step after it. Every replica chooses
// the same samples of a step, and other ones in each epoch.
void AddProbes(const CompiledPipeline& pipeline, const Step& step, v1::Batch& batch);

}  // namespace feedline::engine
