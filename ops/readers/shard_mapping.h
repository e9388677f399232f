// The fastest way from the page cache to a client's slot: out of a mapping, past the CPU's caches.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <mutex>
#include <span>

#include "core/base/file_access.h"

namespace feedline::engine {

// For bytes that this process will not read again.
void CopyPastCache(std::span<const std::byte> from, std::byte* to);

// One shard, as it was when it was first seen. Thread-safe.
class ShardMapping final : public ByteSource {
 public:
  ShardMapping() = default;
  ShardMapping(const ShardMapping&) = delete;
  ~ShardMapping();

  // Takes the shard, just opened. Unless that has changed, or the daemon's mappings have reached
  // their limit, the mapping then stands in for it for a millisecond.
  void Refresh(const InputFile& file);
  // The rest may be called only after this, and only for bytes before `end`.
  bool IsFreshUpTo(size_t end) const {
    return Clock::now() < fresh_until_.load() && end <= mapped_.size();
  }

  uint64_t stamp() const { return stamp_; }
  size_t size() const override { return mapped_.size(); }
  // A file that shrinks or fails gives an error, not a SIGBUS.
  absl::Status Read(size_t offset, std::span<std::byte> into) const override;
  // What was read counts only once this has passed.
  absl::Status Confirm(size_t end) const { return CheckStillHas(fd_.get(), end); }

 private:
  using Clock = std::chrono::steady_clock;

  void Map(const InputFile& file);

  std::once_flag once_;
  UniqueFd fd_;
  std::span<std::byte> mapped_;
  uint64_t stamp_ = 0;
  std::atomic<Clock::time_point> fresh_until_;
};

}  // namespace feedline::engine
