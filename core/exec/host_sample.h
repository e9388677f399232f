// Takes samples through the operators of a pass on the host.
#pragma once

#include <span>

#include "core/exec/batch_state.h"

namespace feedline::engine {

// Decides whether a sample may have memory now. Thread-safe for different rows.
class AllocationGate {
 public:
  static constexpr int kScratch = -1;

  // `data` is the data node that the memory is for, or kScratch. If this returns true, the sample
  // allocates and then calls Leave. Otherwise the sample ends, without having failed.
  virtual bool Enter(int row, int data, size_t bytes) = 0;
  virtual void Leave() = 0;

 protected:
  ~AllocationGate() = default;
};

// Runs one sample on the calling thread. A failure is recorded in the sample's row.
void RunSample(BatchState& state, const Plan::Pass& pass, int row, Workspace& workspace,
               AllocationGate* gate = nullptr);

// Runs those rows on the pool of workers.
void RunOnWorkers(BatchState& state, const Plan::Pass& pass, std::span<const int> rows);

}  // namespace feedline::engine
