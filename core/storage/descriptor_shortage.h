// Opening files in a process that may run out of file descriptors.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstddef>
#include <cstdint>

#include "common/unique_fd.h"
#include "core/base/status.h"

namespace feedline::engine {

// Returns how many descriptors the process may have open now.
size_t DescriptorLimit();

// Calls `open` until it no longer fails for want of a descriptor, because other reads soon close
// theirs. The last few descriptors are left for slots and sockets, which cannot wait. It gives up
// if the task is cancelled, if no thread has opened a file for 2 seconds, or after 10 seconds.
absl::StatusOr<UniqueFd> OpenWhenPossible(absl::FunctionRef<absl::StatusOr<UniqueFd>()> open);

// A listing may pass over a file or folder that it cannot open. If the cause was a lack of
// descriptors, that would silently change the dataset. So make one of these before a listing, and
// discard the listing unless Check succeeds afterwards.
class DescriptorShortageWatch {
 public:
  DescriptorShortageWatch();

  // Fails if any thread has had to give up opening a file since this object was made.
  absl::Status Check() const;

 private:
  const uint64_t failures_before_;
};

}  // namespace feedline::engine
