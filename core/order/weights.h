// Weighted sampling. What it draws for a given stream is part of the stored formats.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/base/status.h"
#include "core/order/random.h"

namespace feedline::engine {

// Immutable.
class Weights {
 public:
  // Each is finite and 0 or more, and some is above 0.
  static absl::StatusOr<std::shared_ptr<const Weights>> Create(std::vector<double> weights);

  int64_t Draw(RandomStream random) const;
  uint64_t Fingerprint() const { return fingerprint_; }

 private:
  Weights() = default;

  std::vector<double> running_totals_;
  uint64_t fingerprint_ = 0;
};

}  // namespace feedline::engine
