// Memory for tensors, which counts against the daemon's limits.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "core/memory/budget.h"

namespace feedline::engine {

// A block that grows to the largest size asked of it, so that steady state allocates nothing.
class Buffer {
 public:
  // The executor keeps a block larger than this only while it is in steady use.
  static constexpr size_t kLargestKept = size_t{16} << 20;

  // Returns at least `bytes` of uninitialised memory. Growing discards the contents.
  absl::StatusOr<std::byte*> Reserve(size_t bytes, MemoryBudget& budget);
  // Frees the block if it is larger than `bytes`, so that one huge sample is not paid for forever.
  void Trim(size_t bytes);
  // Call this between samples. It frees a block above kLargestKept that the last few samples have
  // not needed.
  void EndSample();
  size_t capacity() const { return data_ != nullptr ? data_.get_deleter().capacity : 0; }
  // Gives up the charge for a block that is about to be freed, or whose user is stuck. The block
  // stays valid.
  MemoryBudget::Charge StopCounting() { return std::move(charge_); }
  // Gives back the pages of a large block. It stays valid, but its contents become zeros.
  void DropPages();
  // Copies `from`, which may lie in the block, and frees the block. A large block gives its pages
  // back as the copy goes, so that the data is never resident twice.
  void CopyAndFree(std::span<const std::byte> from, std::byte* to);

 private:
  struct Free {
    void operator()(std::byte* block) const;
    MemoryBudget* budget;
    size_t capacity;
  };

  void Clear();

  // The block goes to the pool before its charge is given back, so that it always counts as one or
  // the other. Otherwise its place could be taken while it is still resident.
  MemoryBudget::Charge charge_;
  std::unique_ptr<std::byte, Free> data_;
  int idle_samples_ = 0;
};

inline size_t RoundUp(size_t value, size_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// Returns a capacity that holds `bytes`, and also the somewhat larger requests that tend to follow.
inline size_t WithHeadroom(size_t bytes) { return bytes + bytes / 4; }

}  // namespace feedline::engine
