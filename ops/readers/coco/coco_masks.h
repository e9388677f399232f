// COCO's segmentations as pixels. A mask is a list of places at which it turns on and off, counted
// down each column in turn.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace feedline::engine {

using Switches = std::vector<int64_t>;  // The places are in ascending order.

// Decodes the text in which COCO packs run lengths.
std::vector<uint32_t> UnpackRuns(std::string_view text);
Switches SwitchesOfRuns(std::span<const uint32_t> runs);
// Gives the same pixels as pycocotools does. `points` are x and y in turn.
Switches SwitchesOfPolygon(std::span<const float> points, int64_t height, int64_t width);

// Raises the mask's pixels of a row-major image to at least `label`.
void Paint(const Switches& mask, int32_t label, int64_t height, int64_t width, int32_t* image);

}  // namespace feedline::engine
