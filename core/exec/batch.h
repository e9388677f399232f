// Where the executor writes batches, and how it describes them.
#pragma once

#include <memory>
#include <vector>

#include "core/base/status.h"
#include "core/memory/budget.h"
#include "core/order/schedule.h"
#include "core/tensor/tensor.h"

namespace feedline::engine {

// A slot is the memory for one output of one batch. It is on the GPU if the output is. Destroying
// the last reference hands it back to its source.
class Slot {
 public:
  virtual ~Slot() = default;
  virtual std::byte* data() const = 0;
  virtual size_t size() const = 0;
};

class SlotSource {
 public:
  virtual ~SlotSource() = default;
  // Returns a slot for that output without waiting. Thread-safe.
  virtual absl::StatusOr<std::shared_ptr<Slot>> Acquire(int output, size_t bytes) = 0;
  // Frees the memory of a host slot into which a hung read may yet write. Its addresses stay valid.
  virtual void Abandon(Slot& /*slot*/) {}
};

// The samples lie one after another from the start of the slot.
struct OutputBatch {
  std::shared_ptr<Slot> slot;
  std::vector<Shape> shapes;
};

struct SampleReport {
  int64_t index;  // This is the sample's index in the dataset.
  absl::Status status;
};

struct BatchResult {
  // This is the step that was requested, less what the error policy removed or replaced.
  Step step;
  // Unless this is OK, there are no outputs.
  absl::Status status;
  std::vector<OutputBatch> outputs;
  // This lists every sample that failed or drew a warning, whatever the error policy then did.
  std::vector<SampleReport> reports;
  // This counts the requested samples that failed. Substitutes do not count.
  int failed_samples = 0;
  // This is the sum of Dataset::FileVersion over the readers and the samples, as they were read.
  uint64_t file_versions = 0;
  // This pays for the step and the outputs' shapes, which matters in a batch of many tiny samples.
  MemoryBudget::Charge bookkeeping;
};

}  // namespace feedline::engine
