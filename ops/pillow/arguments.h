// The checks and arguments that the operators of this folder share.
#pragma once

#include <vector>

#include "core/order/random.h"
#include "core/schema/schema.h"
#include "ops/pillow/image.h"

namespace feedline::engine::pillow {

// Checks that input 0 is an image, and returns its spec with the layout HWC.
absl::StatusOr<TensorSpec> ImageSpec(const OpContext& context);
// Returns the extents of an image, or an error if the kernels cannot take them.
absl::StatusOr<Extents> CheckedExtents(const Shape& shape);

// Returns the place of each of a list argument's words among `known`.
absl::StatusOr<std::vector<int>> PlacesOfWords(const Arguments& args, const char* name,
                                               const Strings& known);

// The interpolations that an operator chooses from for each sample.
class Interpolations {
 public:
  static Arg ForResizing();
  static Arg ForWarping();
  // `last` is the last value that the operator supports.
  static absl::StatusOr<Interpolations> Read(const Arguments& args, Interpolation last);

  Interpolation Choose(RandomStream& random) const {
    return static_cast<Interpolation>(choices_[random.Below(std::ssize(choices_))]);
  }

 private:
  std::vector<int> choices_;
};

Arg FillArg(const char* doc);
absl::StatusOr<Color> ReadFill(const Arguments& args);

Arg AsTensorArg();

// An argument of two numbers, between which a value is drawn.
struct Interval {
  static Arg Declare(const char* name, const char* doc, double low, double high);
  static Interval Read(const Arguments& args, const char* name);

  double Draw(RandomStream& random) const { return random.Uniform(low, high); }
  // Draws so that the value's logarithm is uniform.
  double DrawRatio(RandomStream& random) const;

  double low;
  double high;
};

// Rounds as Python does, with ties to the even number.
int64_t RoundToEven(double value);

}  // namespace feedline::engine::pillow
