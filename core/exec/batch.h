// Where the executor writes batches, and how it describes them.
#pragma once

#include <memory>
#include <vector>

#include "core/base/status.h"
#include "core/order/schedule.h"
#include "core/tensor/tensor.h"

namespace feedline::engine {

// Memory for one output of one batch, on the GPU if the output is. Dropping it hands it back.
class Slot {
 public:
  virtual ~Slot() = default;
  virtual std::byte* data() const = 0;
  virtual size_t size() const = 0;
};

class SlotSource {
 public:
  virtual ~SlotSource() = default;
  // Thread-safe. Does not wait.
  virtual absl::StatusOr<std::shared_ptr<Slot>> Acquire(int output, size_t bytes) = 0;
};

// The samples lie one after another from the start of the slot.
struct OutputBatch {
  std::shared_ptr<Slot> slot;
  std::vector<Shape> shapes;
};

struct SampleReport {
  int64_t index;  // In the dataset.
  absl::Status status;
};

struct BatchResult {
  // This is the step that was requested, less what the error policy removed or replaced.
  Step step;
  // Unless this is OK, there are no outputs.
  absl::Status status;
  std::vector<OutputBatch> outputs;
  // Every sample that failed or drew a warning, whatever the error policy made of that.
  std::vector<SampleReport> reports;
  // How many of the samples that were requested failed. Substitutes do not count.
  int failed_samples = 0;
  // The sum of Dataset::FileVersion over the readers and the samples, as they were read.
  uint64_t file_versions = 0;
};

}  // namespace feedline::engine
