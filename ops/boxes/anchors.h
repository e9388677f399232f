// Matching boxes with a detector's anchors.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace feedline::engine {

using Corners = std::array<float, 4>;  // The order is left, top, right, bottom.
// Each of the four coordinates has a list, with one value for each anchor.
using Anchors = std::array<std::vector<float>, 4>;

// Each of these arrays has room for one value for every anchor.
struct Matches {
  float* overlaps;  // This is each anchor's best overlap so far, as intersection over union.
  int32_t* boxes;   // This is the box that has that overlap.
  float* scratch;
};

// Gives the box each anchor that it overlaps at least as much as any earlier box did. Its overlap
// with its own best anchor counts as 2, so that every box gets an anchor.
void MatchBox(const Anchors& anchors, const Corners& box, int32_t number, const Matches& matches);

}  // namespace feedline::engine
