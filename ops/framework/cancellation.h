// Lets an operator's long loops stop when nobody wants their batch any more.
//
// A loop that stops may leave its output unwritten, because the sample is discarded and no later
// job or operator runs for it. But it must not store a partial result in anything that outlives the
// sample, nor go on to use what it has left unwritten.
//
// This header includes nothing that nvcc cannot compile, so that a job's header can use it in
// RunOnCpu. Nothing in it runs on the GPU.
#pragma once

#include <cstdint>

namespace feedline::engine {

// Returns whether the calling thread's task is cancelled. Once it is, it stays so.
bool IsCancelled();

// Counts a loop's work, and calls IsCancelled so seldom that even a tight loop is no slower.
class CancellationCheck {
 public:
  // A step is about the work for one element, so this many take at most a few milliseconds.
  static constexpr int64_t kStepsBetweenChecks = 1 << 16;

  // Adds `steps` to the count, and returns whether to stop. Once it has returned true, it always
  // does, so an outer loop can ask again after an inner loop has stopped.
  bool ShouldStop(int64_t steps = 1) {
    steps_left_ -= steps;
    if (steps_left_ >= 0) return false;
    if (IsCancelled()) return true;
    steps_left_ = kStepsBetweenChecks;
    return false;
  }

 private:
  int64_t steps_left_ = kStepsBetweenChecks;
};

// Calls `run(begin, end)` for consecutive pieces of [0, count), until the task is cancelled. This
// suits a loop that must stay simple enough for the compiler to vectorise.
template <typename Run>
void RunInPieces(int64_t count, Run run) {
  constexpr int64_t kLength = CancellationCheck::kStepsBetweenChecks;
  for (int64_t begin = 0; begin < count && (begin == 0 || !IsCancelled()); begin += kLength)
    run(begin, count - begin < kLength ? count : begin + kLength);
}

}  // namespace feedline::engine
