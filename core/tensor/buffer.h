// Memory that counts against the daemon's limits.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <functional>
#include <memory>

#include "core/base/status.h"

namespace feedline::engine {

// Thread-safe. A budget must outlive its charges.
class MemoryBudget {
 public:
  struct Refund {
    size_t bytes;
    void operator()(MemoryBudget* budget) const {
      for (; budget != nullptr; budget = budget->whole_) budget->used_ -= bytes;
    }
  };
  // A charge gives its bytes back to the budget when it is destroyed.
  using Charge = std::unique_ptr<MemoryBudget, Refund>;

  enum class Kind { kHost, kGpu };

  explicit MemoryBudget(size_t limit, Kind kind = Kind::kHost) : limit_(limit), kind_(kind) {}
  // Makes one user's quota. Whatever is charged to it counts against `whole` too.
  MemoryBudget(size_t limit, MemoryBudget& whole)
      : limit_(limit), kind_(Kind::kHost), whole_(&whole) {}

  // Before Take refuses, it calls `reclaim` repeatedly, for as long as that reports that it has
  // freed something. Call OnShortage while nothing else uses the budget.
  void OnShortage(std::function<bool()> reclaim) { reclaim_ = std::move(reclaim); }
  // Returns the error for a request of `needed` bytes when only `available` bytes are left.
  absl::Status Refusal(size_t needed, size_t available) const;
  static bool IsRefusalByQuota(const absl::Status& status);

  absl::StatusOr<Charge> Take(size_t bytes);
  size_t limit() const { return limit_; }
  size_t used() const { return used_; }

 private:
  const size_t limit_;
  const Kind kind_;
  MemoryBudget* const whole_ = nullptr;
  std::function<bool()> reclaim_;
  std::atomic<size_t> used_ = 0;
};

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
  size_t capacity() const { return capacity_; }

 private:
  struct Free {
    void operator()(std::byte* block) const { std::free(block); }
  };

  MemoryBudget::Charge charge_;
  std::unique_ptr<std::byte, Free> data_;
  size_t capacity_ = 0;
  int idle_samples_ = 0;
};

inline size_t RoundUp(size_t value, size_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// Returns a capacity that holds `bytes`, and also the somewhat larger requests that tend to follow.
inline size_t WithHeadroom(size_t bytes) { return bytes + bytes / 4; }

}  // namespace feedline::engine
