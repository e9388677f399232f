// Finds which files of two datasets belong together, as 1.jpg and 1_mask.png do.
#pragma once

#include <cstdint>
#include <vector>

#include "core/order/dataset.h"

namespace feedline::engine {

inline constexpr int64_t kNoPartner = -1;

struct NameMatch {
  enum class Kind {
    kUnrelated,
    kPartial,    // So many files have a partner that the rest should have one too.
    kAmbiguous,  // Every file has a partner, but some have several to choose from.
    kComplete,
  };

  bool IsInOrder() const;

  Kind kind = Kind::kUnrelated;
  // For each sample of the first dataset, one of the second or kNoPartner. None is there twice.
  std::vector<int64_t> partners;
  int64_t matched = 0;
  // A sample of the first dataset that had several to choose from, or kNoPartner.
  int64_t ambiguous = kNoPartner;
};

// Compares the samples' sources, which must be paths. It tries ever looser rules, each in
// O(n log n), until one pairs all files. If none does, the one that pairs the most is returned.
NameMatch MatchNames(const Dataset& first, const Dataset& second);

}  // namespace feedline::engine
