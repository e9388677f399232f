// Matching boxes with a detector's anchors.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace feedline::engine {

using Corners = std::array<float, 4>;               // Left, top, right, bottom.
using Anchors = std::array<std::vector<float>, 4>;  // The same, for each anchor.

// Each has room for a value for every anchor.
struct Matches {
  float* overlaps;  // The best so far, as intersection over union.
  int32_t* boxes;   // The box that has it.
  float* scratch;
};

// The box takes each anchor that it overlaps no less than those before it did. Its overlap with
// its own best anchor counts as 2, so that every box gets one.
void MatchBox(const Anchors& anchors, const Corners& box, int32_t number, const Matches& matches);

}  // namespace feedline::engine
