// One pipeline and the clients that share it: who asks for which batch, and who holds it.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/exec/executor.h"
#include "feedline/v1/service.pb.h"
#include "server/compile/compile.h"
#include "server/sharing/consumer.h"
#include "server/sharing/slot_pool.h"

namespace feedline::engine {

// A batch on its way to one client, who holds it until it releases `id`.
struct Delivery {
  uint64_t id;
  std::shared_ptr<const BatchResult> result;
  // This is the step as it was asked for, including the samples that then failed.
  std::shared_ptr<const Step> step;
  bool must_copy;
};

// The caller must hold the scheduler's lock, except where a method says otherwise. It must not hold
// that lock when it creates or destroys a SharedPipeline.
class SharedPipeline {
 public:
  // Refuses a pipeline whose fixed outputs exceed a limit.
  static absl::StatusOr<std::shared_ptr<SharedPipeline>> Create(
      std::shared_ptr<const CompiledPipeline> compiled, const std::string& user, Runtime& runtime,
      Tiers tiers, GpuSharing gpu, SlotPool::MakeRoom make_room);

  // These need no lock.
  uint64_t id() const { return id_; }
  const CompiledPipeline& compiled() const { return *compiled_; }
  const Tiers& tiers() const { return tiers_; }
  SlotPool& slots() { return slots_; }
  Executor& executor() { return *executor_; }
  // Returns what BatchResult::file_versions would be if the step were computed now. This may block.
  uint64_t FileVersions(const Step& step) const;

  const std::vector<Consumer*>& consumers() const { return consumers_; }
  void Add(Consumer& consumer);
  void Remove(Consumer& consumer);
  void Ask(Consumer& consumer, const Cursor& start, Step step, int64_t ticket);
  // Moves the client to `cursor`, withdraws its requests, and returns how many there were.
  int Move(Consumer& consumer, const Cursor& cursor);
  // Returns the position of the client that is furthest ahead, not counting what it has prefetched.
  Cursor LeadersPosition(const Consumer& asker) const;

  // Whether the client's first request could be sent as soon as its batch is computed.
  bool IsWaitingForBatch(const Consumer& consumer) const;
  bool CanSend(const Consumer& consumer) const;
  // Whether the thread that sends to this client has anything to do.
  bool HasNews(const Consumer& consumer) const;
  // Hands the client its next batch. CanSend must be true. `lease_ceiling` is how much all clients
  // of all pipelines may keep.
  Delivery Send(Consumer& consumer, const Footprint& lease_ceiling);
  absl::Status Release(Consumer& consumer, uint64_t id, bool freeze);
  // Leaves a held batch's memory to the client for good.
  void WriteOff(Consumer::Hold& hold);
  // Returns for how long the daemon has been waiting for the client, or 0 if it is not.
  std::chrono::nanoseconds SilentFor(const Consumer& consumer,
                                     std::chrono::steady_clock::time_point now) const;
  // Has `batch`, which is done, computed again for the clients that have asked for it.
  void Redo(const std::shared_ptr<CachedBatch>& batch);

  // Returns the size of one batch's slots, as far as it is known.
  const Footprint& estimate() const { return estimate_; }
  // Returns all the host memory that one batch needs, if that makes it light. A new pipeline is
  // taken to be light until its first batch shows otherwise.
  std::optional<int64_t> LightBytes() const { return LightBytesWith(sample_bytes_); }
  std::optional<int64_t> LightBytesWith(int64_t sample_bytes) const;
  // Returns how many more of this pipeline's batches may run at once.
  int FreeRunners() const;
  bool IsBusy() const { return running_ > 0; }
  void Begin(CachedBatch& batch, uint64_t arrivals);
  // Notes that a running batch has given up its memory.
  void NoteAbandoned(CachedBatch& batch);
  // A batch that was interrupted goes back to waiting. So does one that ran out of memory, unless
  // that was its `last_try`. `sample_bytes` is what RunProgress has counted.
  void Finish(CachedBatch& batch, BatchResult result, bool last_try, int64_t sample_bytes);

  // Returns how many batches the cache can hold, if `shared_pipelines` pipelines need it equally.
  int64_t CacheDepth(int shared_pipelines) const;
  // Returns by how many steps `place` trails the leading client.
  double Lag(double place) const;
  std::optional<BatchCache::Victim> EvictionCandidate(int tier) const {
    return cache_.EvictionCandidate(tier, Places());
  }
  void Evict(CachedBatch& batch) { cache_.Evict(batch); }

  v1::PipelineStatus Describe(int shared_pipelines) const;
  v1::StreamStatus Describe(const Consumer& consumer) const;

 private:
  SharedPipeline(std::shared_ptr<const CompiledPipeline> compiled, Tiers tiers, GpuSharing gpu,
                 SlotPool::MakeRoom make_room);

  void Bind(Consumer::Request& request, int64_t ticket);
  void Unhold(Consumer::Hold& hold);
  void SetCursor(Consumer& consumer, const Cursor& cursor) const;
  static const Cursor& Consumed(const Consumer& consumer);
  bool IsInStep(const Consumer& consumer) const;
  const char* WaitingFor(const Consumer& consumer) const;
  std::vector<double> Places() const;
  size_t MaxBatches() const;
  void Trim();

  const uint64_t id_;
  const std::shared_ptr<const CompiledPipeline> compiled_;
  const Tiers tiers_;
  SlotPool slots_;
  BatchCache cache_;
  std::vector<Consumer*> consumers_;

  Footprint estimate_;
  int64_t sample_bytes_ = 0;  // This is a moving average of RunProgress::sample_bytes.
  int running_ = 0;
  // After a shortage of memory, batches run one by one until this count has fallen to 0.
  int serial_batches_left_ = 0;
  int64_t computed_batches_ = 0;
  int64_t computed_samples_ = 0;
  int64_t sent_batches_ = 0;

  std::unique_ptr<Executor> executor_;  // This member comes last, since its threads use the others.
};

}  // namespace feedline::engine
