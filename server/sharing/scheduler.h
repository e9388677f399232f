// Decides, for all clients, which batch is computed next and whose memory gives way.
#pragma once

#include <absl/base/thread_annotations.h>

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "server/sharing/reclaimer.h"

namespace feedline::engine {

// Thread-safe, with one lock for all pipelines, which is never held while a batch is computed, a
// file is read or a client is written to. Every consumer must leave before it is destroyed.
//
// A batch starts if its slots fit beside those that cannot be evicted. One that a client is waiting
// for and that does not fit, or that ran out of memory, is starved: nothing else starts until it
// has found room, if need be by running alone with everything evicted. Only then can it fail. If it
// is its user's quota that it does not fit, all that concerns only that user's pipelines.
class Scheduler {
 public:
  struct Options {
    std::optional<size_t> gpu_limit;
    std::optional<size_t> user_memory;
    std::optional<int> user_pipelines;
    bool has_many_users = false;
  };
  struct Seat {
    std::string user;
    std::string gpu_uuid;
    bool gpu_by_descriptor = false;
    bool resumes = false;
  };

  Scheduler(Runtime& runtime, const Options& options);

  // Seats a client at that user's pipeline that equals `compiled`, or at a new one.
  absl::StatusOr<std::shared_ptr<Consumer>> Join(
      const std::shared_ptr<const CompiledPipeline>& compiled, const Seat& seat);
  // What it still holds is never written again.
  void Leave(Consumer& consumer);
  // AwaitNews returns `reason` from now on.
  void Dismiss(Consumer& consumer, const absl::Status& reason);

  void Ask(Consumer& consumer, const Cursor& start, Step step);
  // Withdraws its requests, and returns how many there were.
  int Move(Consumer& consumer, const Cursor& cursor);
  Cursor LeadersPosition(const Consumer& consumer) const;

  // Whether it has asked for a batch, and nothing but the daemon keeps it waiting.
  bool IsOwedABatch(const Consumer& consumer) const;
  // Returns once it may have a batch to take or slots to unmap. kCancelled once it has left.
  absl::Status AwaitNews(Consumer& consumer);
  // Its first request, if that can be sent. This may block, to check that the files are unchanged.
  std::optional<Delivery> Take(Consumer& consumer);
  // With `freeze`, its memory is never written again.
  absl::Status Release(Consumer& consumer, uint64_t batch, bool freeze);

  std::vector<v1::PipelineStatus> Describe() const;
  v1::StreamStatus Describe(const Consumer& consumer) const;

 private:
  class Turn;
  struct Candidate;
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

  // These need the lock.
  Tier& HostTierOf(const std::string& user);
  bool HasPlaceFor(const std::string& user, const std::string& key) const;
  Pipelines Within(const Tier& host) const;
  Tier* StarvedOn(const SharedPipeline& pipeline, const CachedBatch& batch, bool is_needed);
  void StartWhatFits();
  std::vector<Candidate> Candidates() const;
  void WakeSenders();
  Footprint LeaseCeiling(const Tiers& tiers) const;
  int Rivals() const;

  // These run on the batch's own thread.
  void Compute(SharedPipeline& pipeline, std::shared_ptr<CachedBatch> batch, int64_t rank,
               Tier* starved_on);
  bool AwaitRoom(SharedPipeline& pipeline, const CachedBatch& batch, Tier& starved_on);
  void EvictEverything(const CachedBatch& batch, const Tier& host, const Tier* gpu);

  Runtime& runtime_;
  const Options options_;
  const int64_t most_slots_;

  mutable std::mutex mutex_;
  Tier host_;
  std::map<std::string, Quota> quotas_ ABSL_GUARDED_BY(mutex_);  // By user.
  std::map<cuda::Device*, Tier> gpus_ ABSL_GUARDED_BY(mutex_);
  Pipelines pipelines_ ABSL_GUARDED_BY(mutex_);
  uint64_t newest_consumer_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t tickets_ ABSL_GUARDED_BY(mutex_) = 0;
  int closing_ ABSL_GUARDED_BY(mutex_) = 0;  // Pipelines that have left, but still hold memory.
  std::condition_variable changed_;  // For starved batches, and clients that wait for a place.
};

}  // namespace feedline::engine
