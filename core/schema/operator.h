// What an operator implements. Each derives from the class of its kind, which its schema names:
// SampleOperator, BatchOperator or Source.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/order/dataset.h"
#include "core/schema/sample.h"

namespace feedline::engine {

// The shapes of one sample's outputs. An operator with one output can return a Shape in its place.
struct OutputShapes : absl::InlinedVector<Shape, 1> {
  OutputShapes() = default;
  OutputShapes(Shape only) { push_back(std::move(only)); }  // NOLINT(google-explicit-constructor)
};

// The mixed or GPU form of an operator. It serves one batch at a time, and that batch's GPU work
// has finished before the next begins, so it may reuse its buffers.
class Launcher {
 public:
  virtual ~Launcher() = default;

  // This is the shape step. GPU inputs have shapes but no data yet. Thread-safe for different rows.
  virtual absl::StatusOr<OutputShapes> Prepare(const Sample& sample, int row) = 0;
  // Queues the work, once every row is prepared. An error here fails the whole batch.
  virtual absl::Status Launch(GpuBatch& batch) = 0;
  // Follows Launch, or stands in for it if a row has failed.
  virtual void DropPrepared() {}
};

struct LauncherEnvironment {
  cuda::Device& device;
  MemoryBudget& host_budget;
  int max_batch_size;
  int workers;  // The size of the pool.
};

// How the inputs of two operators become those of one.
struct FusedInputs {
  // These give the number that each of their inputs has in the fused operator. The producer's
  // output has -1.
  std::vector<int> consumers;
  std::vector<int> producers;
  int input_count = 0;
  // These let the fused operator report an error under the name of the operator that has it.
  std::string producer_name;
  std::string producer_type;
};

// What all kinds have in common. An operator is immutable once it is created, and all threads share
// it.
class Operator {
 public:
  virtual ~Operator() = default;

  virtual std::vector<TensorSpec> Outputs() const = 0;
  // Runs the CPU form for one sample.
  virtual absl::Status Run(CpuSample& /*sample*/) const {
    return absl::UnimplementedError("has no CPU form");
  }
  // Creates the mixed or GPU form, which the operator outlives.
  virtual absl::StatusOr<std::unique_ptr<Launcher>> NewLauncher(
      const LauncherEnvironment& /*environment*/) const {
    return absl::UnimplementedError("has no GPU form");
  }
};

// An operator whose result depends on one sample alone. What it adds to Operator lets the planner
// save work, and none of it may change a result.
class SampleOperator : public Operator {
 public:
  // Window pushdown. An operator that writes a part asks Sample::Wanted which one. An operator that
  // reads a part answers WindowRead.
  virtual bool writes_part() const { return false; }
  virtual bool reads_part() const { return false; }
  // Returns what it will read of input 0, whose shape is known but not yet its data. The window
  // must lie inside the image, and may not be empty.
  virtual std::optional<Window> WindowRead(const Sample& /*sample*/) const { return std::nullopt; }

  // Whether it reads input 0 only through CpuSample::InputFile. If a source hands that input on to
  // it alone, then only the parts that it asks for are read from storage, and it runs among the
  // sources, where it may block.
  virtual bool reads_file() const { return false; }

  // Fusion. Returns its one output if that is the same scalar for every sample, or else null.
  virtual const void* ScalarValue() const { return nullptr; }
  // Returns one operator that does the work of both, or null.
  virtual std::unique_ptr<SampleOperator> FuseWith(const SampleOperator& /*producer*/,
                                                   const FusedInputs& /*wiring*/) const {
    return nullptr;
  }
};

// An operator that may look at the other samples of its batch, through Sample::batch.
class BatchOperator : public Operator {
 public:
  // Whether it does so with the arguments and inputs that it was given. If so, it waits until all
  // samples have reached it.
  virtual bool needs_batch() const { return true; }
  // Is called once for each batch, before any of its samples. It may not read data on the GPU.
  virtual std::vector<int64_t> Summarize(const BatchView& /*batch*/) const { return {}; }
};

// An operator that gives the samples of a dataset by their index. Sources run on the I/O pool, so
// they may block.
class Source : public Operator {
 public:
  virtual const Dataset& dataset() const = 0;
  // Takes the place of Run.
  virtual absl::Status Read(SourceSample& sample) const = 0;
};

}  // namespace feedline::engine
