// Plain loops, which the compiler vectorises.
#include <algorithm>
#include <bit>

#include "ops/boxes/anchors.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/boxes/anchors_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {

void MatchBoxOnTarget(const Anchors& anchors, const Corners& box, int32_t number,
                      const Matches& matches) {
  const auto count = static_cast<int32_t>(anchors[0].size());
  const float* const lefts = anchors[0].data();
  const float* const tops = anchors[1].data();
  const float* const rights = anchors[2].data();
  const float* const bottoms = anchors[3].data();
  const auto [left, top, right, bottom] = box;
  const float area = (right - left) * (bottom - top);
  float* HWY_RESTRICT own = matches.scratch;
  int32_t best_bits = 0;  // Floats that are not negative sort in the same order as their bits.
  for (int32_t i = 0; i < count; ++i) {
    const float width = std::min(+right, +rights[i]) - std::max(+left, +lefts[i]);
    const float height = std::min(+bottom, +bottoms[i]) - std::max(+top, +tops[i]);
    const float shared = width * height;
    const float ratio = shared / (area + (rights[i] - lefts[i]) * (bottoms[i] - tops[i]) - shared);
    const int32_t bits =
        ((width > 0) & (height > 0) & (ratio > 0)) ? std::bit_cast<int32_t>(ratio) : 0;
    own[i] = std::bit_cast<float>(bits);
    best_bits = std::max(best_bits, +bits);
  }
  int32_t best = 0;
  for (int32_t i = 0; i < count; ++i)
    best = std::max(best, std::bit_cast<int32_t>(own[i]) == best_bits ? i : 0);
  own[best] = 2;
  float* HWY_RESTRICT overlaps = matches.overlaps;
  int32_t* HWY_RESTRICT boxes = matches.boxes;
  for (int32_t i = 0; i < count; ++i) {
    const bool takes = own[i] >= overlaps[i];
    boxes[i] += takes ? number - boxes[i] : 0;
    overlaps[i] = std::max(+own[i], +overlaps[i]);
  }
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(MatchBoxOnTarget);

void MatchBox(const Anchors& anchors, const Corners& box, int32_t number, const Matches& matches) {
  HWY_DYNAMIC_DISPATCH(MatchBoxOnTarget)(anchors, box, number, matches);
}

}  // namespace feedline::engine
#endif
