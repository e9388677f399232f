#include "ops/framework/work.h"

namespace feedline::engine {

absl::Status Work::Charge(size_t bytes) {
  // The daemon's fixed overhead covers this much for each worker.
  constexpr size_t kLargestUncharged = size_t{256} << 10;
  if (bytes <= kLargestUncharged) return absl::OkStatus();
  FEEDLINE_ASSIGN(charges_.emplace_back(), budget_.Take(bytes));
  return absl::OkStatus();
}

}  // namespace feedline::engine
