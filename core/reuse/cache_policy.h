// Decides from measured times where a pipeline is cut for the sample cache, and whether the cache
// pays at all. It reads no clock and touches no file.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "common/mutex.h"

namespace feedline::engine {

// Thread-safe.
class CachePolicy {
 public:
  using Time = std::chrono::duration<double, std::micro>;

  // A step is an operator whose outputs could be kept. Each comes after its parent.
  struct Step {
    int parent;    // This is the step that makes its input, or -1.
    bool is_last;  // Whether something that cannot be kept needs its outputs.
  };
  struct Cost {
    Time time{};
    double bytes = 0;
  };

  // Returns the cost of a step that takes that time, and whose outputs are as slow to read.
  static Cost WithoutSaving(Time time);

  enum class Use : uint8_t {
    kUndecided,
    kCache,    // The sample takes what the cache has, and adds what it lacks.
    kPlain,    // The sample runs as it would without a cache.
    kMeasure,  // Every step computes all of its outputs, and is timed.
  };

  // So many samples are measured before the cuts are chosen.
  static constexpr int kMeasured = 6;

  explicit CachePolicy(std::vector<Step> steps);

  // Says how the next sample should run. A few go the other way, to show whether that is quicker.
  Use Next();
  bool has_chosen() const { return has_chosen_; }
  // Whether the outputs of that step are to be kept.
  bool IsCut(int step) const { return has_chosen_ && !is_slower_ && is_cut_[step]; }
  // Whether no step is worth keeping.
  bool is_useless() const { return is_useless_; }

  // Whether a sample of that epoch may be kept. In the pipeline's first epoch, which may be its
  // only one, filling the cache may add only a tenth to the time.
  bool MayFill(int64_t epoch);

  // Each of these reports one sample. The times of the last three cover the sample's whole pass.
  void NoteMeasured(const std::vector<Cost>& steps);
  void NoteHit(Time time);
  void NotePlain(Time time);
  void NoteFilled(Time time, Time writing);  // `writing` is a part of `time`.

 private:
  // The mean of the first values, and then of the recent ones.
  struct Mean {
    void Add(Time time, int window);
    int count = 0;
    Time value{};
  };

  void Choose() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Compare() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::vector<Step> steps_;
  std::vector<bool> is_cut_;  // This does not change once `has_chosen_` is set.
  std::atomic<bool> has_chosen_ = false;
  std::atomic<bool> is_useless_ = false;
  std::atomic<bool> is_slower_ = false;

  Mutex mutex_;
  std::vector<std::vector<Cost>> measured_ ABSL_GUARDED_BY(mutex_);
  Mean hit_ ABSL_GUARDED_BY(mutex_);
  Mean plain_ ABSL_GUARDED_BY(mutex_);
  std::optional<int64_t> first_epoch_ ABSL_GUARDED_BY(mutex_);
  // This is the time that filling may still add.
  Time credit_ ABSL_GUARDED_BY(mutex_){20'000};
  int fills_in_a_row_ ABSL_GUARDED_BY(mutex_) = 0;
  // This counts the samples since the last one that went the other way.
  int since_trial_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace feedline::engine
