// What a thread is working for. Code at any depth can ask here whether its work is still wanted,
// without that being passed through every call. The pools hand a task on to their threads.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstddef>
#include <functional>
#include <utility>

namespace feedline::engine {

class HeapAccount;
class MemoryBudget;
class MemoryCredit;

// A task is one attempt at a batch, or the building of one pipeline. Its functions must be
// thread-safe, and any of its members may be empty.
struct Task {
  // Returns the calling thread's task, which is an empty one outside any ScopedTask.
  static const Task& Current();

  // Once this has returned true, it always does.
  std::function<bool()> is_cancelled;
  // The task's memory is charged to this budget.
  MemoryBudget* budget = nullptr;
  // If this is set, it counts all that the task allocates with `new`.
  HeapAccount* heap = nullptr;
  // MemoryBudget::Take calls this before it refuses `bytes`. It may block while memory comes free,
  // and returns whether `fits` became true.
  std::function<bool(const MemoryBudget& short_of, size_t bytes, absl::FunctionRef<bool()> fits)>
      await_memory;
  // If this is set, the task's charges are drawn from it first. Such a task has a single thread.
  MemoryCredit* credit = nullptr;
};

// Makes `task` the thread's task for as long as this object lives.
class ScopedTask {
 public:
  explicit ScopedTask(const Task& task) : earlier_(std::exchange(current_, &task)) {}
  ScopedTask(const ScopedTask&) = delete;
  ~ScopedTask() { current_ = earlier_; }

 private:
  friend struct Task;
  // Its members are all zero, so operator new may read it even before it has been constructed.
  static inline const Task kNone;
  static inline thread_local constinit const Task* current_ = &kNone;

  const Task* const earlier_;
};

inline const Task& Task::Current() { return *ScopedTask::current_; }

// Whether nobody wants the result of the calling thread's work any more. A loop that can run for
// long should ask every few milliseconds, and then return early. Whatever it leaves in its outputs
// is discarded, and no later operator sees it. A call costs a few nanoseconds.
inline bool IsTaskCancelled() {
  const Task& task = Task::Current();
  return task.is_cancelled && task.is_cancelled();
}

}  // namespace feedline::engine
