// Affine maps of points (x, y) or (x, y, z).
#pragma once

#include "core/schema/arguments.h"
#include "ops/color/affine.h"

namespace feedline::engine {

// From 2 rows of 3 numbers, which leave z alone, or 3 rows of 4.
absl::StatusOr<Affine> ReadTransform(const Numbers& numbers, int dimensions);

// From x toward y, or about an axis of three numbers if there is one.
absl::StatusOr<Affine> Rotation(double degrees, const Numbers& axis);

// The same linear part, with the offset that takes `from` to `to`.
Affine Pinned(Affine map, const std::array<double, 3>& from, const std::array<double, 3>& to);

}  // namespace feedline::engine
