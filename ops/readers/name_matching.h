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
    // The match is incomplete, but so many files have a partner that the rest should too.
    kPartial,
    kAmbiguous,  // Every file has a partner, but some have several to choose from.
    kComplete,
  };

  bool IsInOrder() const;

  Kind kind = Kind::kUnrelated;
  // For each sample of the first dataset, this holds a sample of the second, or kNoPartner. No
  // partner appears twice.
  std::vector<int64_t> partners;
  int64_t matched = 0;
  // This is a sample of the first dataset that had several partners to choose from, or kNoPartner.
  int64_t ambiguous = kNoPartner;
};

// Compares the samples' names, which must be paths. It tries ever looser rules, each in O(n log n),
// until one pairs all files. If none does, returns the match of the rule that pairs the most.
NameMatch MatchNames(const Dataset& first, const Dataset& second);

}  // namespace feedline::engine
