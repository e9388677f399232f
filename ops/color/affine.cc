#include "ops/color/affine.h"

namespace feedline::engine {

Affine Affine::Then(const Affine& next) const {
  Affine both{};
  for (int row = 0; row < 3; ++row) {
    both.rows[row][3] = next.rows[row][3];
    for (int column = 0; column < 4; ++column) {
      for (int i = 0; i < 3; ++i) both.rows[row][column] += next.rows[row][i] * rows[i][column];
    }
  }
  return both;
}

Affine Affine::Inverse() const {
  const auto at = [&](int row, int column) { return rows[row % 3][column % 3]; };
  const auto cofactor = [&](int r, int c) {
    return at(r + 1, c + 1) * at(r + 2, c + 2) - at(r + 1, c + 2) * at(r + 2, c + 1);
  };
  const double determinant =
      at(0, 0) * cofactor(0, 0) + at(0, 1) * cofactor(0, 1) + at(0, 2) * cofactor(0, 2);
  Affine inverse{};
  for (int row = 0; row < 3; ++row) {
    for (int i = 0; i < 3; ++i) {
      inverse.rows[row][i] = cofactor(i, row) / determinant;
      inverse.rows[row][3] -= inverse.rows[row][i] * rows[i][3];
    }
  }
  return inverse;
}

void Affine::Describe(const Shape& input, int in_channels, int out_channels, ColorJob& job) const {
  job.pixels = Volume(input) / in_channels;
  job.in_channels = in_channels;
  job.out_channels = out_channels;
  for (int row = 0; row < 3; ++row) {
    for (int i = 0; i < 3; ++i) job.matrix[row][i] = static_cast<float>(rows[row][i]);
    job.offset[row] = static_cast<float>(rows[row][3]);
  }
}

absl::Status CheckChannelsLast(const TensorSpec& spec, int channels) {
  if (!spec.shape.empty() && (spec.shape.back() == channels || spec.shape.back() == kVaries) &&
      (spec.layout.empty() || spec.layout.back() == 'C')) {
    return absl::OkStatus();
  }
  return Invalid("expected ", channels, channels == 1 ? " channel" : " channels",
                 " on the last axis, got ", ToString(spec.shape),
                 spec.layout.empty() ? "" : " with layout ", spec.layout);
}

}  // namespace feedline::engine
