// What resize and random_resized_crop share: the filter arguments, and making the job.
#pragma once

#include <array>
#include <vector>

#include "core/schema/schema.h"
#include "ops/image/layout.h"
#include "ops/image/resize_job.h"

namespace feedline::engine {

// Along one axis, the input's [start, end) becomes `extent` pixels. end < start flips.
struct Span {
  double start;
  double end;
  int64_t extent;

  bool operator==(const Span&) const = default;
};

class ResizeFilters {
 public:
  static absl::StatusOr<DType> OutputType(const OpContext& context);

  explicit ResizeFilters(const Arguments& args);
  absl::StatusOr<ResizeAxis> Map(const Sample& sample, const Span& span) const;

 private:
  NumberArg shrinking_;
  NumberArg enlarging_;
  bool antialias_;
};

class Resampler {
 public:
  static std::vector<Arg> Args();
  static absl::StatusOr<Resampler> Create(const OpContext& context);

  // `height` and `width` may be kVaries.
  TensorSpec OutputSpec(int64_t height, int64_t width) const;
  // Refuses an empty image.
  absl::StatusOr<ImageGeometry> Input(const Sample& sample) const;
  // `spans` are y, then x.
  absl::StatusOr<Shape> Describe(const Sample& sample, const std::array<Span, 2>& spans,
                                 ResizeJob& job) const;

 private:
  Resampler(const OpContext& context, ImageLayout layout, DType out_type);

  ImageLayout layout_;
  int64_t channels_;
  DType out_type_;
  ResizeFilters filters_;
};

}  // namespace feedline::engine
