// Decides which samples of a batch are read together, so that the files in hand stay few.
#pragma once

#include <vector>

#include "common/mutex.h"
#include "core/exec/host_sample.h"

namespace feedline::engine {

// A wave takes samples until their short-lived data (Plan::Pass::short_lived) has filled its
// allowance. A sample's size is unknown until it asks for memory, so one that no longer fits is
// turned away then, and is read again in a later wave. The first sample to ask always fits.
//
// It also knows which samples are being read, so that it can abandon the batch. Thread-safe.
class ReadWave final : public AllocationGate {
 public:
  ReadWave(const Plan::Pass& planned, BatchState& state);

  void Start();
  // Reads one sample on the calling thread. Returns false if it must wait for a later wave.
  bool Read(int row);
  bool is_full() const;

  // Frees the batch's memory, as RunProgress::Abandon does. No sample is read after that.
  bool Abandon();
  // Returns whether the batch was abandoned, and forgets that. No read may be in flight.
  bool TakeAbandoned();

  bool Enter(int row, int data, size_t bytes) override;
  void Leave() override { --allocating_; }

 private:
  struct Reading {
    Workspace* workspace = nullptr;  // This is null unless the row is being read.
    bool is_in_wave = false;
    bool was_turned_away = false;
  };

  bool Fits(int row, size_t bytes) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Plan::Pass& planned_;
  BatchState& state_;
  std::atomic<int> allocating_ = 0;

  mutable Mutex mutex_;
  std::vector<Reading> rows_ ABSL_GUARDED_BY(mutex_);
  int first_row_ ABSL_GUARDED_BY(mutex_) = 0;
  int samples_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_full_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_abandoned_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace feedline::engine
