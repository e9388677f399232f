// Takes a batch's jobs to the GPU and launches them. See core/cuda/kernel.h.
#pragma once

#include <algorithm>
#include <span>
#include <type_traits>

#include "core/cuda/device.h"
#include "core/cuda/kernel.h"

namespace feedline::engine {

// Call Launch once for each batch: its buffers are in use until the stream has finished.
template <typename Job>
class JobQueue {
  static_assert(std::is_trivially_copyable_v<Job>, "jobs are copied to the GPU");

 public:
  explicit JobQueue(cuda::Device& device)
      : pinned_(device, cuda::MemoryKind::kPinned), device_(device, cuda::MemoryKind::kDevice) {}

  absl::Status Launch(std::span<const Job> jobs, cuda::Stream& stream) {
    constexpr size_t kMostRows = 65535;  // Of a grid.
    FEEDLINE_ASSIGN(std::byte* const pinned, pinned_.Reserve(jobs.size_bytes()));
    FEEDLINE_ASSIGN(std::byte* const device, device_.Reserve(jobs.size_bytes()));
    int64_t most_items = 0;
    for (const Job& job : jobs) most_items = std::max(most_items, job.Items());
    std::copy(jobs.begin(), jobs.end(), reinterpret_cast<Job*>(pinned));
    FEEDLINE_RETURN_IF_ERROR(stream.Copy(device, pinned, jobs.size_bytes()));
    for (size_t first = 0; first < jobs.size(); first += kMostRows) {
      FEEDLINE_RETURN_IF_ERROR(cuda::CheckLaunch(
          cuda::LaunchJobs(reinterpret_cast<const Job*>(device) + first,
                           static_cast<int>(std::min(jobs.size() - first, kMostRows)), most_items,
                           stream.handle())));
    }
    return absl::OkStatus();
  }

 private:
  cuda::GrowingMemory pinned_;
  cuda::GrowingMemory device_;
};

}  // namespace feedline::engine
