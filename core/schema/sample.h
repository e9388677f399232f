// What the executor gives an operator: one sample, or the samples of a batch.
#pragma once

#include <absl/functional/function_ref.h>

#include <any>
#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/base/status.h"
#include "core/cuda/device.h"
#include "core/order/schedule.h"
#include "core/storage/file.h"
#include "core/tensor/tensor.h"
#include "core/tensor/window.h"

namespace feedline::engine {

// Two outputs of sources that have the same key have the same bytes. The key lets a mixed operator
// recognise bytes that it has seen before, without reading them all.
using ContentKey = std::array<uint64_t, 2>;

// A hash of all the bytes of an encoded file. See DiskCache::HashContent.
using ContentHash = std::array<uint64_t, 2>;

// All samples of one batch at one operator.
class BatchView {
 public:
  virtual int size() const = 0;
  virtual const SampleId& id(int row) const = 0;
  virtual const TensorView& input(int index, int row) const = 0;
  // Returns what BatchOperator::Summarize made of this batch.
  virtual const std::vector<int64_t>& summary() const = 0;
  // Returns a key only if the input comes straight from a source that has noted one.
  virtual std::optional<ContentKey> ContentKeyOf(int input, int row) const = 0;

 protected:
  ~BatchView() = default;
};

// One sample at one operator.
class Sample {
 public:
  virtual const SampleId& id() const = 0;
  // The regular inputs come first, and then the argument inputs.
  virtual const TensorView& input(int index) const = 0;

  // If the operator's output is an image of that shape, returns the only part of it that will be
  // read. The rest may be left unwritten.
  virtual std::optional<Window> Wanted(const Shape& /*shape*/) const { return std::nullopt; }
  // An operator may be asked about a sample before it runs for it (SampleOperator::WindowRead).
  // Then this is a place where it can keep what it has worked out until it runs. Otherwise it is
  // null.
  virtual std::any* kept() const { return nullptr; }

  // Batch operators, and all operators on the GPU, can see the sample's batch and its row in it.
  virtual const BatchView* batch() const { return nullptr; }
  virtual int row() const { return 0; }

 protected:
  ~Sample() = default;
};

class SampleInBatch final : public Sample {
 public:
  SampleInBatch(const BatchView& batch, int row) : batch_(batch), row_(row) {}

  const SampleId& id() const override { return batch_.id(row_); }
  const TensorView& input(int index) const override { return batch_.input(index, row_); }
  const BatchView* batch() const override { return &batch_; }
  int row() const override { return row_; }

 private:
  const BatchView& batch_;
  const int row_;
};

// One sample at an operator that runs on the CPU.
class CpuSample : public Sample {
 public:
  static constexpr int kMaxScratches = 4;

  // Returns memory for an output, which may be the slot that the client will read. Each output is
  // allocated once, with a shape that its spec admits.
  virtual absl::StatusOr<std::byte*> Allocate(int output, const Shape& shape) = 0;
  // Takes the place of Allocate for an output that has an input's bytes, which are copied only if
  // they must be. The input may not be read afterwards.
  virtual absl::Status Forward(int input, int output, const Shape& shape) = 0;
  // Returns uninitialised memory that is valid until the operator returns.
  virtual absl::StatusOr<std::byte*> Scratch(size_t bytes) = 0;
  // Any other memory that grows with the sample must be charged to this budget.
  virtual MemoryBudget& budget() = 0;
  // Tells the client of damage in the sample that the operator has worked around.
  virtual void Warn(const absl::Status& status) = 0;
  // Returns the bytes of input 0. See SampleOperator::reads_file.
  virtual File InputFile() const { return File::InMemory({input(0).data, input(0).ByteSize()}); }
  // Returns the hash of input 0, if the daemon knows it or wants it too.
  virtual std::optional<ContentHash> InputHash() const { return std::nullopt; }

 protected:
  ~CpuSample() = default;
};

// One sample at a source.
class SourceSample : public CpuSample {
 public:
  // Takes the place of Allocate for an output of uint8 that holds the bytes of `file`. They are
  // read now, unless their only consumer prefers to read the parts that it needs.
  virtual absl::Status HandOn(int output, const File& file) {
    FEEDLINE_ASSIGN(std::byte* const out, Allocate(output, {static_cast<int64_t>(file.size())}));
    return file.Read(0, {out, file.size()});
  }
  // Whether the output goes straight into the client's slot, so that the daemon will not read it
  // again. That happens only while reads do not have to wait for storage.
  virtual bool IsReadIntoSlot(int /*output*/) const { return false; }

  // A source notes the version of the file that it reads, so that a cached batch can be checked
  // against the storage.
  virtual void NoteFileVersion(uint64_t /*version*/) {}
  // If wants_content_key() is true, a source may note a key after reading, provided that the file
  // has not changed since it was opened. `last_change` is the time at which the file last changed.
  virtual bool wants_content_key() const { return false; }
  virtual void NoteContentKey(const ContentKey& /*key*/,
                              std::chrono::system_clock::time_point /*last_change*/) {}

 protected:
  ~SourceSample() = default;
};

// One batch at a mixed or GPU operator. Its rows are the samples that the operator's branch takes.
class GpuBatch : public BatchView {
 public:
  // The samples of an output are packed: each follows the one before.
  virtual const TensorView& output(int index, int row) const = 0;
  // Earlier operators have queued their work on this stream, and later ones queue theirs behind.
  virtual cuda::Stream& stream() = 0;
  // Calls `task(item, worker)` for items [0, count) on the pool, and `meanwhile` on this thread.
  virtual void ParallelFor(int count, absl::FunctionRef<void(int, int)> task,
                           absl::FunctionRef<void()> meanwhile) = 0;
  // These two blame one sample, and are thread-safe for different rows.
  virtual void Fail(int row, const absl::Status& status) = 0;
  virtual void Warn(int row, const absl::Status& status) = 0;

 protected:
  ~GpuBatch() = default;
};

}  // namespace feedline::engine
