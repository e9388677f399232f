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
// has found room, if need be by running alone with everything evicted. Only then can it fail.
class Scheduler {
 public:
  Scheduler(Runtime& runtime, std::optional<size_t> gpu_limit);

  // Seats a client at the pipeline that equals `compiled`, or at a new one.
  absl::StatusOr<std::shared_ptr<Consumer>> Join(
      const std::shared_ptr<const CompiledPipeline>& compiled, const std::string& gpu_uuid,
      bool resumes);
  // What it still holds is never written again.
  void Leave(Consumer& consumer);
  // AwaitNews returns `reason` from now on.
  void Dismiss(Consumer& consumer, const absl::Status& reason);

  void Ask(Consumer& consumer, const Cursor& start, Step step);
  // Withdraws its requests, and returns how many there were.
  int Move(Consumer& consumer, const Cursor& cursor);
  Cursor LeadersPosition(const Consumer& consumer) const;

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

  absl::StatusOr<std::shared_ptr<SharedPipeline>> NewPipeline(
      const std::shared_ptr<const CompiledPipeline>& compiled, cuda::Device* device);
  bool Reclaim(const SlotPool* asker, const Tier& tier);

  // These need the lock.
  void StartWhatFits();
  std::vector<Candidate> Candidates() const;
  void WakeSenders();
  Footprint LeaseCeiling(const Tiers& tiers) const;
  int Rivals() const;

  // These run on the batch's own thread.
  void Compute(SharedPipeline& pipeline, std::shared_ptr<CachedBatch> batch, int64_t rank,
               bool starved);
  bool AwaitRoom(SharedPipeline& pipeline, const CachedBatch& batch);
  void EvictEverything(const CachedBatch& batch, const Tier* gpu);

  Runtime& runtime_;
  const std::optional<size_t> gpu_limit_;
  const int64_t most_slots_;

  mutable std::mutex mutex_;
  Tier host_;
  std::map<cuda::Device*, Tier> gpus_ ABSL_GUARDED_BY(mutex_);
  Pipelines pipelines_ ABSL_GUARDED_BY(mutex_);
  uint64_t newest_consumer_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t tickets_ ABSL_GUARDED_BY(mutex_) = 0;
  int running_ ABSL_GUARDED_BY(mutex_) = 0;
  int closing_ ABSL_GUARDED_BY(mutex_) = 0;  // Pipelines that have left, but still hold memory.
  const CachedBatch* starved_ ABSL_GUARDED_BY(mutex_) = nullptr;
  std::condition_variable changed_;  // For the starved batch.
};

}  // namespace feedline::engine
