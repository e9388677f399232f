// The two ways in which operators choose a rectangle, each with its arguments.
#pragma once

#include <vector>

#include "core/schema/schema.h"
#include "ops/image/geometry.h"

namespace feedline::engine {

// A size, and a position relative to the room that is left.
class CropWindow {
 public:
  static std::vector<Arg> Args();
  static absl::StatusOr<CropWindow> Create(const Arguments& args, size_t axes = 2);

  // Reaches outside the image if it is the larger of the two.
  absl::StatusOr<Window> Choose(const Sample& sample, int64_t height, int64_t width) const;
  // The start and extent along one axis, which counts x, y, z.
  absl::StatusOr<std::pair<int64_t, int64_t>> Along(size_t axis, const Sample& sample,
                                                    int64_t whole) const;
  // Before running. `whole`, and so the results, may be kVaries.
  int64_t Known(size_t axis, int64_t whole) const;
  int64_t KnownHeight(int64_t height) const { return Known(1, height); }
  int64_t KnownWidth(int64_t width) const { return Known(0, width); }

 private:
  struct Axis {
    NumberArg extent;
    NumberArg position;
  };

  CropWindow(const Arguments& args, size_t axes);

  std::vector<Axis> axes_;
  bool truncate_;
};

absl::Status CheckInside(const Window& window, int64_t height, int64_t width);

// A random area and aspect ratio, as in Inception's training.
class RandomWindow {
 public:
  static std::vector<Arg> Args();
  static absl::StatusOr<RandomWindow> Create(const OpContext& context);

  // Always inside the image, which must not be empty.
  Window Choose(const SampleId& id, int64_t height, int64_t width) const;

 private:
  explicit RandomWindow(const OpContext& context);

  uint64_t key_;
  Floats area_;
  Floats aspect_ratio_;
  int64_t attempts_;
};

}  // namespace feedline::engine
