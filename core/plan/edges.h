#pragma once

#include <vector>

#include "core/plan/plan.h"

namespace feedline::engine {

// Holds the producer of each data node of a plan, and its number of uses. It is out of date once
// operators have been moved or removed.
struct Edges {
  explicit Edges(const Plan& plan)
      : producers(plan.data.size(), kNoOperator), uses(plan.data.size()) {
    for (int index = 0; index < std::ssize(plan.operators); ++index) {
      for (const int output : plan.operators[index].outputs) producers[output] = index;
      for (const int input : plan.operators[index].Reads()) ++uses[input];
    }
    for (const int output : plan.outputs) ++uses[output];
  }

  std::vector<int> producers;
  // Being a gate or an output of the pipeline counts as a use too.
  std::vector<int> uses;
};

}  // namespace feedline::engine
