// What the arguments of resize make of a sample's extents.
#pragma once

#include "ops/image/resize/resize_filters.h"

namespace feedline::engine {

// A rule works on two or three axes, outermost first.
class ResizeRule {
 public:
  static std::vector<Arg> Args();
  static absl::StatusOr<ResizeRule> Create(const Arguments& args, size_t axes);

  // No extent may be 0.
  absl::StatusOr<Spans> Apply(const Sample& sample, std::span<const int64_t> extents) const;
  // Returns the output's extent if it is known before running, or else kVaries.
  int64_t KnownExtent(size_t axis) const;

 private:
  enum class Mode { kDefault, kStretch, kNotLarger, kNotSmaller };
  using Sizes = std::array<double, 3>;

  ResizeRule(const Arguments& args, size_t axes);

  // Turns the sizes that were asked for, in which 0 means "not given", into sizes in fractional
  // pixels.
  Sizes SizesFor(const Sizes& asked, const Sizes& source) const;
  absl::StatusOr<Span> Region(const Sample& sample, size_t axis, int64_t extent) const;
  absl::Status CheckCount(size_t count, const char* name) const;

  std::vector<NumberArg> asked_;  // There is one for each axis.
  Mode mode_;
  Sizes limit_ = {0x1p40, 0x1p40, 0x1p40};
  bool subpixel_scale_;
  NumberArg roi_start_;
  NumberArg roi_end_;
  bool roi_relative_;
};

}  // namespace feedline::engine
