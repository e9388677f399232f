// Works out the weights of one axis of a resize, on either device.
#pragma once

#include "ops/grid.h"
#include "ops/image/resize/resize_axis.h"

namespace feedline::engine {

// Entry i stands for an output pixel: the sum over t < taps of weight(i, t) * input[first[i] + t].
// Taps beyond an edge are folded into the edge pixel, so every tap is inside the image.
//
// An item is an entry.
struct ResizeTableJob {
  static constexpr int kFractionBits = 14;

  // Returns the job for `count` output pixels from `out_first` on. The caller sets the three
  // pointers.
  static ResizeTableJob For(const ResizeAxis& axis, int64_t in_extent, int64_t count,
                            int64_t out_first = 0, int alignment = 1) {
    const int taps = axis.taps < in_extent ? axis.taps : static_cast<int>(in_extent);
    const int unit = alignment > 2 ? alignment : 2;
    const int fixed_taps = (taps + alignment - 1 + unit - 1) / unit * unit;
    return {axis, in_extent, out_first, count, taps, fixed_taps, alignment};
  }

  FEEDLINE_HOST_DEVICE int64_t Items() const { return count; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    Build(item, [&](const ResizeAxis::Reach& reach, int tap) {
      return axis.PolynomialWeight(reach, tap);
    });
  }

  // Unlike Compute, this takes any filter.
  void RunOnCpu() const;

  template <typename WeightOf>
  FEEDLINE_HOST_DEVICE void Build(int64_t item, WeightOf weight_of) const {
    const ResizeAxis::Reach reach = axis.ReachOf(out_first + (reversed ? count - 1 - item : item));
    const int64_t start = ClampIndex(reach.first, in_extent - taps + 1);
    // The weights add up in `own`, where each place but an edge's gets one tap.
    float* const own = weights + item * taps;
    if (!is_zeroed) {
      for (int tap = 0; tap < taps; ++tap) own[tap] = 0;
      for (int tap = 0; tap < fixed_taps; ++tap) fixed[item * fixed_taps + tap] = 0;
    }
    float total = 0;
    for (int tap = 0; tap < axis.taps; ++tap) {
      const float weight = weight_of(reach, tap);
      own[ClampIndex(reach.first + tap, in_extent) - start] += weight;
      total += weight;
    }

    const int lead = static_cast<int>(start) & (alignment - 1);
    first[item] = static_cast<int32_t>(start) - lead;
    // Rounding the running sum, not each weight, keeps flat areas exactly as they are.
    constexpr int kOne = 1 << kFractionBits;
    float running = 0;
    int given = 0;
    for (int tap = 0; tap < taps; ++tap) {
      running += own[tap] /= total;
      const int due = tap + 1 == taps ? kOne : static_cast<int>(std::lrint(running * kOne));
      fixed[item * fixed_taps + lead + tap] = static_cast<int16_t>(due - given);
      given = due;
    }
  }

  ResizeAxis axis;
  int64_t in_extent;
  int64_t out_first;
  int64_t count;
  int taps;
  int fixed_taps;  // This is even, and a multiple of `alignment`.
  // This is a power of two. `first` is rounded down to a multiple of it, and `fixed` is padded with
  // zeros to match, so that a kernel can load whole words. Then `weights` is of no further use.
  int alignment;
  bool reversed;  // The entries run from the last output pixel to the first.
  // If set, the caller has cleared both arrays of weights, which a CPU does faster in one go.
  bool is_zeroed;

  int32_t* first;
  float* weights;  // Each entry has `taps` weights, which sum to 1.
  int16_t* fixed;  // Each entry has `fixed_taps` weights, which sum to exactly 1 << kFractionBits.
};

// Builds the entries [begin, end) with vectors, and gives the same bits as Build. None of their
// taps may lie outside the image. Returns false, having done nothing, if the filter is not linear,
// the table's layout is unusual or the entries are too few.
bool BuildLinearEntries(const ResizeTableJob& job, int64_t begin, int64_t end);

}  // namespace feedline::engine
