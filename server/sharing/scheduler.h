// Decides, for all clients, which batch is computed next and whose memory gives way.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "common/mutex.h"
#include "server/sharing/reclaimer.h"

namespace feedline::engine {

// Thread-safe, with one lock for all pipelines, which is never held while a batch is computed, a
// file is read or a client is written to. Every consumer must leave before the scheduler is
// destroyed.
//
// admission.h has the rules by which batches start. A batch can fail for lack of memory only after
// it has run alone, with everything else evicted.
class Scheduler {
 public:
  struct Options {
    std::optional<size_t> gpu_limit;
    std::optional<size_t> user_memory;
    std::optional<int> user_pipelines;
    bool has_many_users = false;
  };
  struct ClientInfo {
    std::string user;
    std::string gpu_uuid;
    bool gpu_by_descriptor = false;
    bool resumes = false;
  };

  Scheduler(Runtime& runtime, const Options& options);

  // Adds a client to that user's pipeline that equals `compiled`, or to a new one.
  absl::StatusOr<std::shared_ptr<Consumer>> Join(
      const std::shared_ptr<const CompiledPipeline>& compiled, const ClientInfo& client);
  // Removes the client. The memory of the batches that it still holds is never written again.
  void Leave(Consumer& consumer);
  // Makes AwaitNews return `reason` for this client from now on.
  void Dismiss(Consumer& consumer, const absl::Status& reason);

  void Ask(Consumer& consumer, const Cursor& start, Step step);
  // Moves the client to `cursor`, withdraws its requests, and returns how many there were.
  int Move(Consumer& consumer, const Cursor& cursor);
  Cursor LeadersPosition(const Consumer& consumer) const;

  // Whether the client has asked for a batch, and nothing but the daemon keeps it waiting.
  bool IsOwedABatch(const Consumer& consumer) const;
  // Returns once the client may have a batch to take or slots to unmap. Returns kCancelled once the
  // client has left.
  absl::Status AwaitNews(Consumer& consumer);
  // Returns the batch of the client's first request, if that can be sent. This may block, to check
  // that the files are unchanged.
  std::optional<Delivery> Take(Consumer& consumer);
  // Takes back a batch that the client holds. With `freeze`, the batch's memory is never written
  // again.
  absl::Status Release(Consumer& consumer, uint64_t batch, bool freeze);

  std::vector<v1::PipelineStatus> Describe() const;
  v1::StreamStatus Describe(const Consumer& consumer) const;

 private:
  class ScopedReschedule;
  struct Quota {
    Quota(size_t limit, Tier& host)
        : budget(limit, host.budget),
          tier(budget, INT64_MAX, static_cast<int64_t>(limit / 2), &host) {}

    MemoryBudget budget;
    Tier tier;
  };

  absl::StatusOr<std::shared_ptr<SharedPipeline>> NewPipeline(
      const std::shared_ptr<const CompiledPipeline>& compiled, const std::string& user,
      GpuSharing gpu);
  bool Reclaim(const SlotPool* asker, const Tier& tier);

  Tier& HostTierOf(const std::string& user) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasPlaceFor(const PipelineKey& key) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Pipelines Within(const Tier& host) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StartWhatFits() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WakeSenders() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Footprint LeaseCeiling(const Tiers& tiers) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // These run on the batch's own thread.
  void Compute(SharedPipeline& pipeline, std::shared_ptr<CachedBatch> batch, int64_t priority,
               Tier* starved_on);
  bool AwaitRoom(SharedPipeline& pipeline, const CachedBatch& batch, Tier& starved_on);
  void EvictEverything(const CachedBatch& batch, const Tier& host, const Tier* gpu);

  Runtime& runtime_;
  const Options options_;
  const int64_t max_slots_;
  std::atomic<uint64_t> newest_consumer_ = 0;

  mutable Mutex mutex_;
  Tier host_;
  std::map<std::string, Quota> quotas_ ABSL_GUARDED_BY(mutex_);  // The quotas are keyed by user.
  std::map<cuda::Device*, Tier> gpus_ ABSL_GUARDED_BY(mutex_);
  Pipelines pipelines_ ABSL_GUARDED_BY(mutex_);
  // This counts how often a client has joined or moved. It tells which batches were read before a
  // client came to its place.
  uint64_t arrivals_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t tickets_ ABSL_GUARDED_BY(mutex_) = 0;
  // This counts the pipelines that have lost their last client, but still hold memory.
  int closing_ ABSL_GUARDED_BY(mutex_) = 0;
  // Starved batches wait for this, and so do clients whose user has too many pipelines.
  CondVar changed_;
};

}  // namespace feedline::engine
