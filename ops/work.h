// The base of operators that need more than a KernelOperator has: several jobs or inputs, scratch
// memory, or tables. Their jobs are like its (ops/kernel_operator.h), but hold all their pointers.
//
// Such an operator describes a sample's work once, for both devices. On the CPU each job runs as it
// is described. On the GPU the batch takes one copy, and a launch for each step and type of job.
#pragma once

#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "core/cuda/kernel.h"
#include "core/schema/schema.h"

namespace feedline::engine {

// Its pointers are for jobs alone: they may lead to the GPU, or during the shape step nowhere.
class Work {
 public:
  bool on_gpu() const { return on_gpu_; }

  // Describe calls one of these two, once.
  virtual absl::StatusOr<void*> Output(const Shape& shape) = 0;
  // The output has the input's bytes.
  virtual absl::Status Forward(int input, const Shape& shape) = 0;

  // At most CpuSample::kMostScratches times.
  virtual absl::StatusOr<void*> Scratch(const Shape& shape, DType dtype) = 0;
  // Its data, even if that is in host memory and the work is on the GPU.
  virtual const void* Input(int index) = 0;
  // For a container that lives until the jobs that read it have been given.
  template <typename Values>
  auto Share(const Values& values) {
    return static_cast<decltype(values.data())>(Upload(std::as_bytes(std::span(values)), false));
  }
  // The same for a member of the operator, which is uploaded once for the batch.
  template <typename Values>
  auto ShareMember(const Values& values) {
    return static_cast<decltype(values.data())>(Upload(std::as_bytes(std::span(values)), true));
  }

  // After the sample's earlier jobs.
  template <typename Job>
  void Run(const Job& job) {
    ++step_;
    RunBeside(job);
  }
  // Independent of the job before.
  template <typename Job>
  void RunBeside(const Job& job) {
    static_assert(std::is_trivially_copyable_v<Job>, "jobs are copied to the GPU");
    if (!on_gpu_) return job.RunOnCpu();
    if constexpr (cuda::kCompiledIn) {
      Queue(std::as_bytes(std::span(&job, 1)), job.Items(),
            [](const void* jobs, int count, int64_t most_items, void* stream) {
              return cuda::LaunchJobs(static_cast<const Job*>(jobs), count, most_items, stream);
            });
    }
  }

 protected:
  using Launch = int (*)(const void* jobs, int count, int64_t most_items, void* stream);

  explicit Work(bool on_gpu) : on_gpu_(on_gpu) {}
  ~Work() = default;

  virtual const void* Upload(std::span<const std::byte> bytes, bool is_member) = 0;
  virtual void Queue(std::span<const std::byte> /*job*/, int64_t /*items*/, Launch /*launch*/) {}

  int step_ = 0;

 private:
  const bool on_gpu_;
};

class WorkOperator : public Operator {
 public:
  WorkOperator(const OpContext& context, TensorSpec output)
      : output_(std::move(output)), inputs_on_gpu_(context.inputs_on_gpu) {}

  std::vector<TensorSpec> Outputs() const final { return {output_}; }
  absl::Status Run(CpuSample& sample) const final;
  absl::StatusOr<std::unique_ptr<Launcher>> NewLauncher(
      const LauncherEnvironment& environment) const final;

 protected:
  // For the GPU it is called several times for one sample, and must do the same each time.
  virtual absl::Status Describe(const Sample& sample, Work& work) const = 0;

  const TensorSpec& output() const { return output_; }

 private:
  class GpuWork;
  class GpuLauncher;

  const TensorSpec output_;
  const std::vector<bool> inputs_on_gpu_;
};

}  // namespace feedline::engine
