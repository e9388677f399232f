#pragma once

#include <map>
#include <vector>

#include "core/schema/operator.h"

namespace feedline::engine {

// One batch of a client's own data, for all of its pipeline's external sources.
struct Feed {
  struct Piece {
    size_t offset;
    Shape shape;
  };

  absl::Status status;  // Unless it is OK, every sample fails with it.
  File memory;          // A memfd. Being read, not mapped, it can do no harm by shrinking.
  int rows = 0;
  // For each source, a piece for each row, or why its data does not fit.
  std::map<const Operator*, absl::StatusOr<std::vector<Piece>>> pieces;
};

}  // namespace feedline::engine
