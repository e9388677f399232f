#include "ops/framework/gpu_queue.h"

#include <algorithm>
#include <limits>

namespace feedline::engine {

void GpuQueue::StartBatch() {
  uploads_.Reset();
  scratch_.Reset();
  DropGroups();
  status_ = absl::OkStatus();
}

void GpuQueue::DropGroups() {
  groups_.clear();
  listed_bytes_ = 0;
  charges_.clear();
}

absl::Status GpuQueue::ChargeLists(size_t bytes) {
  // Only whole units are charged, so the lists of a usual batch take nothing from the budget.
  constexpr size_t kUnit = size_t{256} << 10;
  const size_t units = (listed_bytes_ + bytes) / kUnit - listed_bytes_ / kUnit;
  listed_bytes_ += bytes;
  if (units == 0) return absl::OkStatus();
  // A vector that grows holds its contents twice.
  FEEDLINE_ASSIGN(charges_.emplace_back(), host_budget_.Take(2 * units * kUnit));
  return absl::OkStatus();
}

GpuQueue::Staged GpuQueue::Take(GpuArena& arena, size_t bytes) {
  if (!status_.ok()) return {};
  const absl::StatusOr<Staged> piece = arena.Take(bytes);
  status_ = piece.status();
  return piece.value_or(Staged());
}

GpuQueue::Staged GpuQueue::Stage(size_t bytes) { return Take(uploads_, bytes); }

std::byte* GpuQueue::Scratch(size_t bytes) { return Take(scratch_, bytes).device; }

const std::byte* GpuQueue::Upload(std::span<const std::byte> bytes) {
  const Staged piece = Stage(bytes.size());
  if (piece.host != nullptr) std::ranges::copy(bytes, piece.host);
  return piece.device;
}

void GpuQueue::Add(int step, const Kernel& kernel, const void* job, int64_t size) {
  if (size == 0 || !status_.ok()) return;
  status_ = ChargeLists(kernel.job_bytes + (kernel.is_cooperative ? size * sizeof(cuda::Tile) : 0));
  if (!status_.ok()) return;
  auto group = std::ranges::find_if(groups_, [&](const Group& other) {
    return other.step == step && other.kernel.launch == kernel.launch;
  });
  if (group == groups_.end()) group = groups_.insert(group, {step, kernel});
  if (kernel.is_cooperative) {
    if (std::ssize(group->tiles) + size > std::numeric_limits<int>::max())
      return status_.Update(Invalid("the batch is too large for one launch on the GPU"));
    const auto number = static_cast<uint32_t>(group->jobs.size() / kernel.job_bytes);
    for (uint32_t tile = 0; tile < size; ++tile) group->tiles.push_back({number, tile});
  }
  group->max_items = std::max(group->max_items, size);
  const auto* const bytes = static_cast<const std::byte*>(job);
  group->jobs.insert(group->jobs.end(), bytes, bytes + kernel.job_bytes);
}

absl::Status GpuQueue::Launch(cuda::Stream& stream) {
  std::ranges::stable_sort(groups_, {}, &Group::step);
  for (Group& group : groups_) {
    group.uploaded_jobs = Upload(group.jobs);
    group.uploaded_tiles = Upload(std::as_bytes(std::span(group.tiles)));
  }
  FEEDLINE_RETURN_IF_ERROR(status_);
  FEEDLINE_RETURN_IF_ERROR(uploads_.Upload(stream));
  for (const Group& group : groups_) FEEDLINE_RETURN_IF_ERROR(Launch(group, stream));
  DropGroups();
  return absl::OkStatus();
}

absl::Status GpuQueue::Launch(const Group& group, cuda::Stream& stream) {
  const Kernel& kernel = group.kernel;
  if (kernel.is_cooperative) {
    return cuda::CheckLaunch(
        kernel.launch({.jobs = group.uploaded_jobs,
                       .count = static_cast<int>(group.tiles.size()),
                       .tiles = reinterpret_cast<const cuda::Tile*>(group.uploaded_tiles),
                       .stream = stream.handle()}));
  }
  // A per-item kernel gives each job a row of the grid, and a grid has at most this many rows.
  constexpr size_t kMaxRows = 65535;
  const size_t count = group.jobs.size() / kernel.job_bytes;
  for (size_t first = 0; first < count; first += kMaxRows) {
    FEEDLINE_RETURN_IF_ERROR(cuda::CheckLaunch(
        kernel.launch({.jobs = group.uploaded_jobs + first * kernel.job_bytes,
                       .count = static_cast<int>(std::min(count - first, kMaxRows)),
                       .max_items = group.max_items,
                       .stream = stream.handle()})));
  }
  return absl::OkStatus();
}

}  // namespace feedline::engine
