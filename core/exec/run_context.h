#pragma once

#include <atomic>

#include "core/exec/batch.h"
#include "core/exec/run_progress.h"
#include "core/exec/runtime.h"
#include "core/plan/plan.h"
#include "core/profile/profile.h"

namespace feedline::engine {

class CallQueue;
class Reuse;

// Holds what all batches of one pipeline share. Everything that it refers to must outlive them.
struct RunContext {
  const Plan& plan;
  Runtime& runtime;
  ThreadPool::Account& account;
  SlotSource& slots;
  const Reuse& reuse;
  cuda::Device* device;  // This is null unless the plan uses a GPU.
  int max_batch_size;
  // All memory is charged to this budget, except the workers' registers, which no pipeline owns.
  MemoryBudget* budget = &runtime.budget;
  CallQueue* calls = nullptr;  // This is needed if the plan has functions.
};

// How to run one batch.
struct RunOptions {
  // While this is set, samples are skipped and the batch ends as cancelled.
  const std::atomic<bool>& cancelled;
  // Among the batches of one pipeline, workers take those with a lower number first.
  int64_t priority = 0;
  // If set, the batch takes only one thread, and so the scratch memory of one sample.
  bool one_at_a_time = false;
  // Whoever wants to watch the batch sets this.
  RunProgress* progress = nullptr;
  Profile* profile = nullptr;
};

}  // namespace feedline::engine
