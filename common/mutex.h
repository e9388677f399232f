// The standard library's locks, with the annotations that let clang check ABSL_GUARDED_BY.
// scripts/lint runs that check. absl::Mutex has them too, but ThreadSanitizer cannot see inside the
// system's build of Abseil.
#pragma once

#include <absl/base/thread_annotations.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <shared_mutex>

namespace feedline {

template <typename Native>
class ABSL_LOCKABLE BasicMutex {
 public:
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { native_.lock(); }
  void Unlock() ABSL_UNLOCK_FUNCTION() { native_.unlock(); }
  void LockShared() ABSL_SHARED_LOCK_FUNCTION() { native_.lock_shared(); }
  void UnlockShared() ABSL_UNLOCK_FUNCTION() { native_.unlock_shared(); }

 private:
  friend class CondVar;

  Native native_;
};

using Mutex = BasicMutex<std::mutex>;
using SharedMutex = BasicMutex<std::shared_mutex>;

template <typename Native>
class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(BasicMutex<Native>& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex)
      : mutex_(mutex) {
    mutex_.Lock();
  }
  MutexLock(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() { mutex_.Unlock(); }

 private:
  BasicMutex<Native>& mutex_;
};

class ABSL_SCOPED_LOCKABLE ReaderLock {
 public:
  explicit ReaderLock(SharedMutex& mutex) ABSL_SHARED_LOCK_FUNCTION(mutex) : mutex_(mutex) {
    mutex_.LockShared();
  }
  ReaderLock(const ReaderLock&) = delete;
  ~ReaderLock() ABSL_UNLOCK_FUNCTION() { mutex_.UnlockShared(); }

 private:
  SharedMutex& mutex_;
};

// A wait may end early, so call it in a loop that tests the condition. There is no form that takes
// a predicate, because the check cannot tell that a lambda runs with the lock held.
class CondVar {
 public:
  void Wait(Mutex& mutex) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    std::unique_lock held(mutex.native_, std::adopt_lock);
    native_.wait(held);  // NOLINT(bugprone-spuriously-wake-up-functions): the caller loops.
    std::ignore = held.release();
  }

  // Returns false if the deadline has passed.
  bool WaitUntil(Mutex& mutex, std::chrono::steady_clock::time_point deadline)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    std::unique_lock held(mutex.native_, std::adopt_lock);
    // NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions): the caller loops.
    const std::cv_status status = native_.wait_until(held, deadline);
    std::ignore = held.release();
    return status == std::cv_status::no_timeout;
  }

  void NotifyOne() { native_.notify_one(); }
  void NotifyAll() { native_.notify_all(); }

 private:
  std::condition_variable native_;
};

}  // namespace feedline
