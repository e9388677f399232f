// Takes samples through the operators of a pass on the host.
#pragma once

#include <span>
#include <vector>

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

// Runs one sample on the calling thread. A failure is recorded in the sample's row. The result is
// kGo, except in the pass whose work is reused. For `may_wait`, see SampleReuse::Begin.
SampleReuse::Verdict RunSample(BatchState& state, const Plan::Pass& pass, int row,
                               Workspace& workspace, AllocationGate* gate = nullptr,
                               bool may_wait = false);

// Runs those rows on the pool of workers. Returns the rows that could not run, because a file that
// the read pass left unread is needed after all.
std::vector<int> RunOnWorkers(BatchState& state, const Plan::Pass& pass, std::span<const int> rows);

}  // namespace feedline::engine
