// Large blocks of memory, which come straight from the kernel and go back to it.
//
// malloc keeps what a thread has freed for that thread, so with many workers and samples of many
// sizes it holds several times the memory that is in use. This pool knows exactly what it holds.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>

#include "common/mutex.h"

namespace feedline::engine {

// A block that is put back stays mapped as a spare, so that its next user takes no page faults.
// Thread-safe.
class BlockPool {
 public:
  // Anything smaller is left to malloc.
  static constexpr size_t kSmallest = size_t{128} << 10;
  // Rounds up to one of a few sizes, so that blocks fit later requests. That adds at most a
  // quarter, and to blocks above 16 MiB at most a sixteenth.
  static size_t SizeFor(size_t bytes);

  BlockPool() = default;
  BlockPool(const BlockPool&) = delete;
  ~BlockPool() { Release(SIZE_MAX); }

  // Returns null if the system refuses.
  std::byte* Get(size_t size);
  void Put(std::byte* block, size_t size);

  size_t spare_bytes() const { return spare_bytes_; }
  // Unmaps at least `bytes` of the spares, or else all of them.
  void Release(size_t bytes);
  // Unmaps the spares that nobody has used since the previous call.
  void ReleaseUnused();

 private:
  struct Spare {
    std::byte* block;
    uint64_t round;  // This is the value that `round_` had when the block was put back.
  };

  // Unmaps up to about `bytes` of the spares from before `round`, the largest first.
  void Unmap(size_t bytes, uint64_t round) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::atomic<size_t> spare_bytes_ = 0;
  Mutex mutex_;
  // The spares are keyed by size. The newest of each size is at the back.
  std::map<size_t, std::deque<Spare>, std::greater<>> spares_ ABSL_GUARDED_BY(mutex_);
  uint64_t round_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace feedline::engine
