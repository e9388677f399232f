#include "ops/readers/coco/coco_masks.h"

#include <algorithm>
#include <cmath>

namespace feedline::engine {
namespace {

// Outlines are traced on a grid that is this many times finer than the pixels.
constexpr int64_t kFine = 5;

struct Point {
  int64_t x;
  int64_t y;
};

// Rounds as pycocotools does, also for negative values.
int64_t Nearest(double value) {
  return static_cast<int64_t>(value + 0.5);  // NOLINT(bugprone-incorrect-roundings)
}

// Returns the point `step` places along the line. It is always worked out from the end with the
// lower coordinate on the line's longer axis.
Point Along(Point from, Point to, int64_t step) {
  const bool is_flat = std::abs(to.x - from.x) >= std::abs(to.y - from.y);
  const int64_t length = std::max(std::abs(to.x - from.x), std::abs(to.y - from.y));
  if (is_flat ? from.x > to.x : from.y > to.y) {
    std::swap(from, to);
    step = length - step;
  }
  const auto across = [&](int64_t a, int64_t b) {
    const double slope = length == 0 ? 0 : static_cast<double>(b - a) / static_cast<double>(length);
    return Nearest(static_cast<double>(a) + slope * static_cast<double>(step));
  };
  return is_flat ? Point{from.x + step, across(from.y, to.y)}
                 : Point{across(from.x, to.x), from.y + step};
}

}  // namespace

std::vector<uint32_t> UnpackRuns(std::string_view text) {
  // Each number is signed, in groups of five bits with the lowest first. From the fourth on, it is
  // the difference from the run before last.
  std::vector<uint32_t> runs;
  uint32_t number = 0;
  int bits = 0;
  for (const char c : text) {
    const auto group = static_cast<uint32_t>(c - '0');
    if (bits < 32) number |= (group & 0x1F) << bits;
    bits = std::min(bits + 5, 35);
    if ((group & 0x20) != 0) continue;
    if ((group & 0x10) != 0 && bits < 32) number |= ~0U << bits;
    runs.push_back(number + (runs.size() > 2 ? runs[runs.size() - 2] : 0));
    number = bits = 0;
  }
  return runs;
}

Switches SwitchesOfRuns(std::span<const uint32_t> runs) {
  Switches switches;
  for (const uint32_t run : runs)
    switches.push_back((switches.empty() ? 0 : switches.back()) + run);
  return switches;
}

Switches SwitchesOfPolygon(std::span<const float> points, int64_t height, int64_t width) {
  // A corner absurdly far outside the image would take forever to trace to.
  const auto reach = static_cast<float>(2 * std::max(height, width));
  const auto corner = [&](size_t i) {
    const auto fine = [&](float value) {
      return Nearest(kFine * double{std::clamp(value, -reach, reach)});
    };
    return Point{fine(points[i % points.size()]), fine(points[(i + 1) % points.size()])};
  };
  Switches switches;
  Point last = corner(0);
  for (size_t i = 0; i < points.size(); i += 2) {
    const Point from = corner(i);
    const Point to = corner(i + 2);
    for (int64_t step = 0; step <= std::max(std::abs(to.x - from.x), std::abs(to.y - from.y));
         ++step) {
      const Point here = Along(from, to, step);
      // The mask switches where the outline crosses the middle of a column of pixels.
      const int64_t x = here.x < last.x ? here.x : here.x - 1;
      if ((i > 0 || step > 0) && here.x != last.x && x >= 0 && x % kFine == kFine / 2 &&
          x / kFine < width) {
        const double y = (static_cast<double>(std::min(here.y, last.y)) + 0.5) / kFine - 0.5;
        switches.push_back(x / kFine * height + static_cast<int64_t>(std::ceil(std::clamp<double>(
                                                    y, 0, static_cast<double>(height)))));
      }
      last = here;
    }
  }
  std::ranges::sort(switches);
  return switches;
}

void Paint(const Switches& mask, int32_t label, int64_t height, int64_t width, int32_t* image) {
  for (size_t i = 0; i < mask.size(); i += 2) {
    const int64_t end = std::min(i + 1 < mask.size() ? mask[i + 1] : INT64_MAX, height * width);
    for (int64_t place = mask[i]; place < end; ++place) {
      int32_t& pixel = image[place % height * width + place / height];
      pixel = std::max(pixel, label);
    }
  }
}

}  // namespace feedline::engine
