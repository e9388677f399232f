#include "core/order/weights.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace feedline::engine {

absl::StatusOr<std::shared_ptr<const Weights>> Weights::Create(std::vector<double> weights) {
  for (size_t i = 0; i < weights.size(); ++i) {
    if (!(weights[i] >= 0)) return Invalid("sample ", i, " has the weight ", weights[i]);
  }
  std::shared_ptr<Weights> result(new Weights());
  result->fingerprint_ = XXH3_64bits(weights.data(), weights.size() * sizeof(double));
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  if (weights.empty() || !std::isnormal(weights.back())) {
    return Invalid("the weights must have a finite sum above 0");
  }
  result->running_totals_ = std::move(weights);
  return result;
}

int64_t Weights::Draw(RandomStream random) const {
  const double total = running_totals_.back();
  // Rounding must not reach the total, which lies past the last sample.
  const double point = std::min(random.Uniform() * total, std::nextafter(total, 0.0));
  return std::ranges::upper_bound(running_totals_, point) - running_totals_.begin();
}

}  // namespace feedline::engine
