#include "ops/framework/job_operator.h"

#include <absl/container/flat_hash_map.h>

#include <cstring>

#include "ops/flow/copy_job.h"
#include "ops/framework/gpu_queue.h"

namespace feedline::engine {
namespace {

class CpuWork final : public Work {
 public:
  CpuWork(CpuSample& sample, const OutputShapes& shapes)
      : Work(/*on_gpu=*/false, sample.budget()), sample_(sample), shapes_(shapes) {}

  absl::StatusOr<void*> Output(int output) override {
    return sample_.Allocate(output, shapes_[output]);
  }
  absl::Status Forward(int input, int output) override {
    return sample_.Forward(input, output, shapes_[output]);
  }
  const void* Input(int input) override { return sample_.input(input).data; }
  absl::StatusOr<void*> Scratch(const Shape& shape, DType dtype) override {
    FEEDLINE_ASSIGN(const size_t bytes, CheckedByteSize(shape, dtype));
    return sample_.Scratch(bytes);
  }
  int* FailureFlag(const char* message) override {
    failure_ = message;
    return &flag_;
  }

  absl::Status Outcome() {
    if (IsCancelled()) return absl::CancelledError();
    return flag_ != 0 ? Invalid(failure_) : TakeStatus();
  }

 private:
  const Shape& OutputShape(int output) const override { return shapes_[output]; }
  const void* UploadBytes(std::span<const std::byte> bytes, bool /*is_member*/) override {
    return bytes.data();
  }

  // The first job gets a buffer that the worker keeps. A later job uses the same if it fits.
  void* JobScratch(size_t bytes) override {
    if (job_scratch_.data() != nullptr && bytes <= job_scratch_.size()) return job_scratch_.data();
    const absl::StatusOr<std::byte*> memory =
        job_scratch_.data() == nullptr ? sample_.Scratch(bytes)
                                       : larger_scratch_.Reserve(bytes, sample_.budget());
    Check(memory.status());
    if (!memory.ok()) return nullptr;
    job_scratch_ = {*memory, bytes};
    return *memory;
  }

  CpuSample& sample_;
  const OutputShapes& shapes_;
  std::span<std::byte> job_scratch_;
  Buffer larger_scratch_;
  int flag_ = 0;
  const char* failure_ = "";
};

// Serves the samples of one batch in turn.
class GpuWork final : public Work {
 public:
  GpuWork(GpuBatch& batch, GpuQueue& queue, MemoryBudget& budget,
          const std::vector<bool>& inputs_on_gpu)
      : Work(/*on_gpu=*/true, budget),
        batch_(batch),
        queue_(queue),
        inputs_on_gpu_(inputs_on_gpu) {}

  void StartSample(int row) {
    row_ = row;
    step_ = 0;
    RefundCharges();
  }
  using Work::TakeStatus;

  // Waits for the batch only if a job was given a failure flag.
  absl::Status ReportFlags() {
    if (flags_.host == nullptr) return absl::OkStatus();
    cuda::Stream& stream = batch_.stream();
    FEEDLINE_RETURN_IF_ERROR(stream.Copy(flags_.host, flags_.device, FlagBytes()));
    FEEDLINE_RETURN_IF_ERROR(stream.Finish());
    for (int row = 0; row < batch_.size(); ++row) {
      if (reinterpret_cast<const int*>(flags_.host)[row] != 0) batch_.Fail(row, Invalid(failure_));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<void*> Output(int output) override { return batch_.output(output, row_).data; }

  absl::Status Forward(int input, int output) override {
    const TensorView& to = batch_.output(output, row_);
    Run(CopyJob{Input(input), to.data, static_cast<int64_t>(to.ByteSize())});
    return absl::OkStatus();
  }

  const void* Input(int input) override {
    const TensorView& view = batch_.input(input, row_);
    return inputs_on_gpu_[input] ? view.data : queue_.Upload({view.data, view.ByteSize()});
  }

  absl::StatusOr<void*> Scratch(const Shape& shape, DType dtype) override {
    FEEDLINE_ASSIGN(const size_t bytes, CheckedByteSize(shape, dtype));
    return queue_.Scratch(bytes);
  }

  int* FailureFlag(const char* message) override {
    failure_ = message;
    if (flags_.host == nullptr) {
      flags_ = queue_.Stage(FlagBytes());
      if (flags_.host == nullptr) return nullptr;
      std::memset(flags_.host, 0, FlagBytes());
    }
    return reinterpret_cast<int*>(flags_.device) + row_;
  }

 private:
  size_t FlagBytes() const { return batch_.size() * sizeof(int); }

  const Shape& OutputShape(int output) const override { return batch_.output(output, row_).shape; }

  const void* UploadBytes(std::span<const std::byte> bytes, bool is_member) override {
    if (!is_member) return queue_.Upload(bytes);
    const void*& uploaded = members_[bytes.data()];
    return uploaded != nullptr ? uploaded : uploaded = queue_.Upload(bytes);
  }

  void Queue(const Kernel& kernel, const void* job, int64_t size, bool waits) override {
    if (waits) ++step_;
    queue_.Add(step_, kernel, job, size);
  }

  GpuBatch& batch_;
  GpuQueue& queue_;
  const std::vector<bool>& inputs_on_gpu_;
  absl::flat_hash_map<const void*, const void*> members_;
  GpuQueue::Staged flags_;
  const char* failure_ = "";

  // These two belong to the sample that is being emitted.
  int row_ = 0;
  int step_ = 0;
};

}  // namespace

class JobOperatorBase::JobLauncher final : public Launcher {
 public:
  JobLauncher(const JobOperatorBase& op, std::unique_ptr<Rows> rows,
              const LauncherEnvironment& environment)
      : op_(op),
        rows_(std::move(rows)),
        budget_(environment.host_budget),
        queue_(environment.device, budget_) {}

  absl::StatusOr<OutputShapes> Prepare(const Sample& sample, int row) override {
    return rows_->Describe(sample, row);
  }

  absl::Status Launch(GpuBatch& batch) override {
    queue_.StartBatch();
    GpuWork work(batch, queue_, budget_, op_.inputs_on_gpu_);
    bool has_failed = false;
    for (int row = 0; row < batch.size(); ++row) {
      if (IsCancelled()) return absl::CancelledError();
      work.StartSample(row);
      absl::Status status = rows_->Emit(SampleInBatch(batch, row), row, work);
      status.Update(work.TakeStatus());
      // A lack of memory fails the batch, because no single sample is at fault.
      FEEDLINE_RETURN_IF_ERROR(queue_.status());
      if (!status.ok()) batch.Fail(row, status);
      has_failed |= !status.ok();
    }
    if (has_failed) return absl::OkStatus();
    FEEDLINE_RETURN_IF_ERROR(queue_.Launch(batch.stream()));
    return work.ReportFlags();
  }

 private:
  const JobOperatorBase& op_;
  const std::unique_ptr<Rows> rows_;
  MemoryBudget& budget_;
  GpuQueue queue_;
};

absl::Status JobOperatorBase::EmitOnCpu(CpuSample& sample, const OutputShapes& shapes,
                                        absl::FunctionRef<absl::Status(Work&)> emit) {
  CpuWork work(sample, shapes);
  FEEDLINE_RETURN_IF_ERROR(emit(work));
  return work.Outcome();
}

std::unique_ptr<Launcher> JobOperatorBase::LauncherFor(
    std::unique_ptr<Rows> rows, const LauncherEnvironment& environment) const {
  return std::make_unique<JobLauncher>(*this, std::move(rows), environment);
}

}  // namespace feedline::engine
