#include "ops/pillow/warping.h"

#include <numbers>

namespace feedline::engine::pillow {
namespace {

// Pillow uses fixed point if the map does more than scale, and all coordinates fit in 16 bits.
bool FitsFixedPoint(const Homography& map, const Extents& out) {
  if (!map.IsAffine() || (map.b == 0 && map.d == 0)) return false;
  for (const double y : {0.0, static_cast<double>(out.height)}) {
    for (const double x : {0.0, static_cast<double>(out.width)}) {
      if (!(std::abs(map.a * x + map.b * y + map.c) < 0x1p15 &&
            std::abs(map.d * x + map.e * y + map.f) < 0x1p15)) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace

Homography Pinned(Homography map, Point from, Point to) {
  map.c = map.a * -from.x + map.b * -from.y + to.x;
  map.f = map.d * -from.x + map.e * -from.y + to.y;
  return map;
}

Homography Rotation(double degrees, Point centre) {
  const double angle = (degrees - 360 * std::floor(degrees / 360)) * (std::numbers::pi / 180);
  // Rounding makes quarter turns exact.
  const double cosine = std::nearbyint(std::cos(angle) * 1e15) / 1e15;
  const double sine = std::nearbyint(std::sin(angle) * 1e15) / 1e15;
  return Pinned({.a = cosine, .b = -sine, .d = sine, .e = cosine}, centre, centre);
}

std::vector<Arg> WarpStyle::Args() {
  return {Interpolations::ForWarping(),
          FillArg("Colour of what a warp leaves uncovered: one value, or one for each channel. "
                  "With `as_tensor`, giving it also darkens the image's edge, as in torchvision."),
          AsTensorArg()};
}

absl::StatusOr<WarpStyle> WarpStyle::Read(const Arguments& args) {
  WarpStyle style;
  FEEDLINE_ASSIGN(style.interpolations_, Interpolations::Read(args, Interpolation::kBicubic));
  FEEDLINE_ASSIGN(style.fill_, ReadFill(args));
  if (args.Bool("as_tensor"))
    style.style_ = args.Has("fill") ? WarpJob::kFilledTensor : WarpJob::kTensor;
  return style;
}

WarpJob WarpStyle::Job(const Extents& in, const Extents& out, const Homography& map,
                       RandomStream& random) const {
  WarpJob job{.in = in,
              .out = out,
              .map = map,
              .interpolation = interpolations_.Choose(random),
              .style = style_,
              .fill = fill_};
  job.is_fixed_point = job.interpolation == Interpolation::kNearest && style_ == WarpJob::kPillow &&
                       FitsFixedPoint(map, out);
  if (!job.is_fixed_point) return job;
  const double values[] = {map.a, map.b, map.c + map.a / 2 + map.b / 2,
                           map.d, map.e, map.f + map.d / 2 + map.e / 2};
  for (int i = 0; i < 6; ++i)
    job.fixed[i] = static_cast<int64_t>(std::floor(values[i] * 0x1p16 + 0.5));
  return job;
}

}  // namespace feedline::engine::pillow
