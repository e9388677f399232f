// Decides, for all clients, which batch is computed next and whose memory gives way.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <thread>

#include "common/mutex.h"
#include "core/base/task.h"
#include "server/sharing/reclaimer.h"

namespace feedline::engine {

// Thread-safe, with one lock for all pipelines, which is never held while a batch is computed, a
// file is read or a client is written to. Every consumer must leave before the scheduler is
// destroyed.
//
// admission.h has the rules by which batches start, and shortage_rules.h those by which they get
// memory that others hold. A batch can fail for lack of memory only after it has run alone, with
// everything else evicted. scheduler.cc serves the clients, and scheduler_runs.cc sees batches
// through.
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
  // Waits for the batches that are still running, which may be for ever if a read hangs.
  ~Scheduler();

  // Returns the task under which to build a pipeline for that user, or to take other memory on the
  // user's behalf. If memory is short, batches make room for it.
  Task TaskFor(const std::string& user, std::function<bool()> is_cancelled = nullptr);

  // Adds a client to that user's pipeline that equals `compiled`, or to a new one.
  absl::StatusOr<std::shared_ptr<Consumer>> Join(
      const std::shared_ptr<const CompiledPipeline>& compiled, const ClientInfo& client);
  // Removes the client. The memory of the batches that it still holds is never written again. This
  // does not wait for a read that hangs.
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
  using Clock = std::chrono::steady_clock;
  using Urgency = MemoryWait::Urgency;
  class ScopedReschedule;

  // One attempt at a batch. The lock guards its members that are not const.
  struct Run {
    Run(SharedPipeline& of, std::shared_ptr<CachedBatch> at, int64_t place_in_queue, bool is_last)
        : pipeline(of), batch(std::move(at)), priority(place_in_queue), is_last_try(is_last) {}
    // A run that was admitted as light stops being so once it has asked for too much.
    bool IsLight() const;

    SharedPipeline& pipeline;
    const std::shared_ptr<CachedBatch> batch;
    const int64_t priority;
    const bool is_last_try;
    const Clock::time_point started_at = Clock::now();
    // While this is set, the run keeps heavy batches from starting on that tier.
    Tier* starved_on = nullptr;
    // If the run was admitted as light, this is what it adds to its tiers' `light_bytes`.
    std::optional<int64_t> light_bytes;
    bool has_begun = false;
    int waiting_threads = 0;  // So many of its threads are waiting for memory.
    bool is_abandoned = false;
    RunProgress progress;
  };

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
  Pipelines Within(const Tier& host, bool with_light = true) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StartWhatFits() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WakeSenders() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Footprint LeaseCeiling(const Tiers& tiers) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // These run on the batch's own thread, or on one that works for it.
  void Compute(std::list<Run>::iterator run);
  void AwaitRoom(Run& run);
  bool AwaitMemoryForRun(Run& run, const MemoryBudget& short_of, size_t bytes,
                         absl::FunctionRef<bool()> fits);
  // Waits as MemoryWait says, and evicts everything on `tier` if `has_room` is still false then.
  // Returns whether there was room without that. `self` is null for work that is not a batch.
  bool WaitOrEvict(Tier& tier, Run* self, Urgency urgency, absl::FunctionRef<bool()> has_room);
  MemoryWait::Observation Observe(const Tier& tier, const Run* self, Urgency urgency) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void InterruptHeavyBatch(const Tier& tier, absl::FunctionRef<bool()> has_room)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndHold(Run& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Takes memory back from the hung batches and silent clients on `tier`, except those of `asker`.
  void Relieve(const Tier& tier, const SharedPipeline* asker, Pressure pressure)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // A thread of its own does this, ten times a second.
  void KeepHouse();
  void RelieveWaitingPipelines() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Runtime& runtime_;
  const Options options_;
  const int64_t max_slots_;
  std::atomic<uint64_t> newest_consumer_ = 0;
  // Senders are still reading so many batches. Evicting one of those frees it only when they end.
  std::atomic<int> open_deliveries_ = 0;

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
  // These have lost their last client while a batch was stuck, and live until that ends.
  std::list<std::shared_ptr<SharedPipeline>> orphans_ ABSL_GUARDED_BY(mutex_);
  std::list<Run> runs_ ABSL_GUARDED_BY(mutex_);  // The newest run is the last.
  // Whoever waits for memory waits for this, and so do clients whose user has too many pipelines.
  CondVar changed_;
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;
  CondVar stop_;
  std::thread housekeeper_;
};

// Holds the lock, and before letting go of it acts on whatever has changed.
class ABSL_SCOPED_LOCKABLE Scheduler::ScopedReschedule {
 public:
  explicit ScopedReschedule(Scheduler& scheduler) ABSL_EXCLUSIVE_LOCK_FUNCTION(scheduler.mutex_)
      : scheduler_(scheduler) {
    scheduler.mutex_.Lock();
  }
  ScopedReschedule(const ScopedReschedule&) = delete;
  // The check does not know that `scheduler_` is the one whose lock the constructor took.
  ~ScopedReschedule() ABSL_UNLOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    scheduler_.StartWhatFits();
    scheduler_.WakeSenders();
    scheduler_.changed_.NotifyAll();
    scheduler_.mutex_.Unlock();
  }

 private:
  Scheduler& scheduler_;
};

}  // namespace feedline::engine
