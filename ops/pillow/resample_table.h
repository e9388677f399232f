// The weights of Pillow's resize along one axis.
#pragma once

#include <cstddef>
#include <vector>

#include "ops/pillow/image.h"

namespace feedline::engine::pillow {

// The pixels [begin, end) of an axis.
struct PixelRange {
  int64_t size() const { return end - begin; }

  int64_t begin;
  int64_t end;
};

// A filter never reads past the ends of the axis. Near them, the remaining weights are scaled up.
class ResampleAxis {
 public:
  ResampleAxis() = default;
  ResampleAxis(int64_t in_extent, int64_t out_extent, Interpolation interpolation, bool antialias);

  int64_t in_extent() const { return in_extent_; }
  int64_t out_extent() const { return out_extent_; }
  bool changes_size() const { return in_extent_ != out_extent_; }

  // Returns a part of the input that has all the pixels which these output pixels draw on.
  PixelRange InputOf(PixelRange outputs) const;

  // See ResampleJob for the meaning of the members. `first` counts from the start of InputOf.
  struct Table {
    int taps;
    std::vector<int32_t> first;
    std::vector<int16_t> weights;
  };
  // Returns an upper bound of the memory that TableOf takes.
  size_t TableBytes(PixelRange outputs) const;
  // If the task is cancelled, some weights are left at zero.
  Table TableOf(PixelRange outputs) const;

 private:
  double CentreOf(int64_t output) const { return (static_cast<double>(output) + 0.5) * scale_; }
  PixelRange ReachOf(int64_t output) const;
  Table NearestTableOf(PixelRange outputs) const;

  int64_t in_extent_ = 0;
  int64_t out_extent_ = 0;
  Interpolation interpolation_ = Interpolation::kNearest;
  double scale_ = 1;    // An output pixel covers this many input pixels.
  double stretch_ = 1;  // Antialiasing widens the filter by this factor.
  double radius_ = 1;
};

}  // namespace feedline::engine::pillow
