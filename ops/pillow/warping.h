// What the operators that warp have in common.
#pragma once

#include "ops/pillow/arguments.h"
#include "ops/pillow/warp_job.h"

namespace feedline::engine::pillow {

struct Point {
  double x;
  double y;
};

inline Point CentreOf(const Extents& image) {
  return {static_cast<double>(image.width) / 2, static_cast<double>(image.height) / 2};
}

// Returns `map` with its shift set so that it takes `from` to `to`.
Homography Pinned(Homography map, Point from, Point to);
// Returns the map that turns an image anticlockwise.
Homography Rotation(double degrees, Point centre);

// How an operator's warps treat pixels.
class WarpStyle {
 public:
  static std::vector<Arg> Args();
  static absl::StatusOr<WarpStyle> Read(const Arguments& args);

  // Returns a job that lacks only its pointers.
  WarpJob Job(const Extents& in, const Extents& out, const Homography& map,
              RandomStream& random) const;

 private:
  Interpolations interpolations_;
  Color fill_{};
  WarpJob::Style style_ = WarpJob::kPillow;
};

}  // namespace feedline::engine::pillow
