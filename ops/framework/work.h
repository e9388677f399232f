// What an operator's emit step is given: memory for one sample, and a way to run jobs on it.
//
// A job is a plain struct that holds all its pointers. It has one of three forms on the GPU.
//
//   The per-item form is the simplest. One thread computes one item, and items are independent.
//     int64_t Items() const;               host and device
//     void Compute(int64_t item) const;    host and device
//   The cooperative form gives a block of threads a tile of the job. See core/cuda/tile.h.
//   A job that stands for others picks among specialised kernels, or runs several passes.
//     void RunOnGpu(Work& work) const;
//
// A .cu file instantiates the launch of the first two forms. The CPU computes the items in a loop,
// unless the job has a faster way:
//     void RunOnCpu() const;
// If that needs temporary memory, it asks for it in this way, which counts as one call of Scratch
// however many jobs do so. The memory is uninitialised, and aligned for any vector.
//     size_t CpuScratchBytes() const;
//     void RunOnCpu(void* scratch) const;
// A long loop in RunOnCpu must stop if its batch is cancelled. See cancellation.h.
#pragma once

#include <cstdlib>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/cuda/kernel.h"
#include "core/cuda/tile.h"
#include "core/schema/operator.h"
#include "ops/framework/cancellation.h"

// A plugin that is built without nvcc defines this as 1, and so refers to no kernel.
#ifndef FEEDLINE_WITHOUT_KERNELS
#define FEEDLINE_WITHOUT_KERNELS 0
#endif

namespace feedline::engine {

// Describes one launch of a kernel, for the jobs of one type from all samples. Its pointers lead to
// GPU memory.
struct KernelLaunch {
  const void* jobs;
  int count;                // This counts the jobs, or the tiles for a cooperative kernel.
  int64_t max_items;        // This is the largest Items() among the jobs of a per-item kernel.
  const cuda::Tile* tiles;  // This is null for a per-item kernel.
  void* stream;
};

struct Kernel {
  template <typename Job>
  static constexpr bool kIsCooperative = requires(const Job& job) {
    job.Tiles();
  };

  template <typename Job>
  static int Launch(const KernelLaunch& launch) {
    const auto* const jobs = static_cast<const Job*>(launch.jobs);
    if constexpr (kIsCooperative<Job>) {
      return cuda::LaunchTiles(jobs, launch.tiles, launch.count, launch.stream);
    } else {
      return cuda::LaunchJobs(jobs, launch.count, launch.max_items, launch.stream);
    }
  }

  int (*launch)(const KernelLaunch&);  // The function returns a cudaError_t.
  size_t job_bytes;
  bool is_cooperative;
};

// On the CPU each job runs as soon as it is given. On the GPU jobs are collected, and the batch
// takes one launch for each step and type of job. So the pointers that this class returns are only
// for jobs: the operator itself may not read or write through them.
class Work {
 public:
  bool on_gpu() const { return on_gpu_; }
  // Returns the shape that the shape step gave that output.
  const Shape& shape(int output = 0) const { return OutputShape(output); }

  // An operator calls one of these two for each output, once.
  virtual absl::StatusOr<void*> Output(int output) = 0;
  // Gives the output the input's bytes, which are copied only if they must be.
  virtual absl::Status Forward(int input, int output) = 0;

  // Returns an input's data. Data in host memory is uploaded if the work is on the GPU.
  virtual const void* Input(int input) = 0;
  // Returns uninitialised memory for this sample's jobs. The CPU allows CpuSample::kMaxScratches
  // calls.
  virtual absl::StatusOr<void*> Scratch(const Shape& shape, DType dtype) = 0;

  // Counts host memory that the emit step or a library is about to allocate against the daemon's
  // limit, until the emit step returns. Small amounts are not counted.
  absl::Status Charge(size_t bytes);
  // Returns a pointer through which jobs can read a container's values. The container must live
  // until those jobs have been passed to Run or RunBeside.
  template <typename Values>
  auto Upload(const Values& values) {
    return static_cast<decltype(values.data())>(
        UploadBytes(std::as_bytes(std::span(values)), false));
  }
  // Works as Upload does, but for a member of the operator, which is uploaded only once for the
  // batch.
  template <typename Values>
  auto UploadMember(const Values& values) {
    return static_cast<decltype(values.data())>(
        UploadBytes(std::as_bytes(std::span(values)), true));
  }
  // Returns a zeroed flag. If a job sets it, the sample fails with `message`, which must be a
  // literal. On the GPU the batch's thread must then wait for the queued work, so ask for a flag
  // only if a job can really fail.
  virtual int* FailureFlag(const char* message) = 0;

  // Fails the sample unless `status` is OK. RunOnGpu uses this, because it returns nothing.
  void Check(const absl::Status& status) { status_.Update(status); }

  // Runs a job after this sample's earlier jobs.
  template <typename Job>
  void Run(const Job& job) {
    Give(job, /*waits=*/true);
  }
  // Runs a job that does not depend on the job before it.
  template <typename Job>
  void RunBeside(const Job& job) {
    Give(job, /*waits=*/false);
  }

 protected:
  Work(bool on_gpu, MemoryBudget& budget) : on_gpu_(on_gpu), budget_(budget) {}
  ~Work() = default;

  // Returns the first error that Check was given, and forgets it.
  absl::Status TakeStatus() { return std::exchange(status_, absl::OkStatus()); }

  void RefundCharges() { charges_.clear(); }

  virtual const Shape& OutputShape(int output) const = 0;
  // Returns scratch memory for the next job on the CPU, or null if the sample has failed for lack
  // of it.
  virtual void* JobScratch(size_t /*bytes*/) { return nullptr; }
  virtual const void* UploadBytes(std::span<const std::byte> bytes, bool is_member) = 0;
  // `size` is the job's number of items or tiles.
  virtual void Queue(const Kernel& /*kernel*/, const void* /*job*/, int64_t /*size*/,
                     bool /*waits*/) {}

 private:
  template <typename Job>
  void Give(const Job& job, bool waits) {
    if (on_gpu_) return GiveToGpu(job, waits);
    // An earlier job may have left this one's input unwritten.
    if (!status_.ok() || IsCancelled()) return;
    if constexpr (requires { job.CpuScratchBytes(); }) {
      if (void* const scratch = JobScratch(job.CpuScratchBytes())) job.RunOnCpu(scratch);
    } else if constexpr (requires { job.RunOnCpu(); }) {
      job.RunOnCpu();
    } else if constexpr (requires { job.Compute(0); }) {
      RunInPieces(job.Items(), [&](int64_t begin, int64_t end) {
        for (int64_t item = begin; item < end; ++item) job.Compute(item);
      });
    } else {
      static_assert(Kernel::kIsCooperative<Job>, "only a cooperative job may lack a CPU form");
      std::abort();  // Such a job is given only by RunOnGpu.
    }
  }

  template <typename Job>
  void GiveToGpu(const Job& job, bool waits) {
    static_assert(std::is_trivially_copyable_v<Job>, "jobs are copied to the GPU");
    if constexpr (!cuda::kCompiledIn || FEEDLINE_WITHOUT_KERNELS) {
      Check(absl::UnimplementedError("was built without its GPU kernels"));
    } else if constexpr (requires { job.RunOnGpu(*this); }) {
      job.RunOnGpu(*this);
    } else if constexpr (Kernel::kIsCooperative<Job>) {
      Queue({Kernel::Launch<Job>, sizeof(Job), true}, &job, job.Tiles(), waits);
    } else {
      Queue({Kernel::Launch<Job>, sizeof(Job), false}, &job, job.Items(), waits);
    }
  }

  const bool on_gpu_;
  MemoryBudget& budget_;
  std::vector<MemoryBudget::Charge> charges_;
  absl::Status status_;
};

}  // namespace feedline::engine
