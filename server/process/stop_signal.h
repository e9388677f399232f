// SIGTERM and SIGINT, and the deadline that they set for the process.
#pragma once

#include <absl/time/time.h>

namespace feedline::engine {

// A thread of its own receives the signals and keeps the deadline. So the process ends on time even
// if its main thread hangs, and even as PID 1, for which the kernel ignores default actions.
class StopSignal {
 public:
  // From now on, the process ends at most `deadline` after either signal. Call it once, before any
  // other thread starts, and after any fork.
  static void Watch(absl::Duration deadline);
  // Returns the signal's number, or 0 if none has come within `timeout`.
  static int Wait(absl::Duration timeout);
  // Starts the deadline as a signal would, unless it is running already.
  static void Raise();
};

}  // namespace feedline::engine
