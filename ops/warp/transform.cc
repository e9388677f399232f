#include "ops/warp/transform.h"

#include <cmath>
#include <numbers>

namespace feedline::engine {

absl::StatusOr<Affine> ReadTransform(const Numbers& numbers, int dimensions) {
  const int columns = dimensions + 1;
  if (numbers.size() != static_cast<size_t>(dimensions) * columns) {
    return Invalid("expected a matrix of ", dimensions, " by ", columns, ", got ", numbers.size(),
                   " numbers");
  }
  Affine map = Affine::Scale(1);
  for (int i = 0; i < dimensions * columns; ++i)
    map.rows[i / columns][i % columns == dimensions ? 3 : i % columns] = numbers[i];
  return map;
}

absl::StatusOr<Affine> Rotation(double degrees, const Numbers& axis) {
  std::array<double, 3> u = {0, 0, 1};
  if (axis.size() > 0) {
    const double length = std::hypot(axis[0], axis[1], axis[2]);
    if (length == 0) return InArgument(Invalid("must not be zero"), "axis");
    u = {axis[0] / length, axis[1] / length, axis[2] / length};
  }
  const double radians = std::fmod(degrees, 360) * std::numbers::pi / 180;
  const double cos = std::cos(radians);
  const double sin = std::sin(radians);
  Affine map = Affine::Scale(cos);
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) map.rows[i][j] += (1 - cos) * u[i] * u[j];
    map.rows[(i + 2) % 3][(i + 1) % 3] += sin * u[i];
    map.rows[(i + 1) % 3][(i + 2) % 3] -= sin * u[i];
  }
  return map;
}

Affine WithPointMapped(Affine map, const std::array<double, 3>& from,
                       const std::array<double, 3>& to) {
  for (int i = 0; i < 3; ++i) {
    std::array<double, 4>& row = map.rows[i];
    row[3] = to[i] - row[0] * from[0] - row[1] * from[1] - row[2] * from[2];
  }
  return map;
}

}  // namespace feedline::engine
