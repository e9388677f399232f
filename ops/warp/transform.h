// Affine maps of points (x, y) or (x, y, z).
#pragma once

#include "core/schema/arguments.h"
#include "ops/color/affine.h"

namespace feedline::engine {

// Reads a map from 2 rows of 3 numbers, which leave z alone, or from 3 rows of 4.
absl::StatusOr<Affine> ReadTransform(const Numbers& numbers, int dimensions);

// Returns a rotation from x toward y, or about `axis` if that has three numbers.
absl::StatusOr<Affine> Rotation(double degrees, const Numbers& axis);

// Returns a map with the same linear part, and with the offset that takes `from` to `to`.
Affine WithPointMapped(Affine map, const std::array<double, 3>& from,
                       const std::array<double, 3>& to);

}  // namespace feedline::engine
