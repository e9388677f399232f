// The one operator behind resize and random_resized_crop.
#pragma once

#include <functional>

#include "ops/framework/job_operator.h"
#include "ops/image/resize/resize_axis_job.h"
#include "ops/image/resize/resize_filters.h"
#include "ops/image/resize/resize_job.h"

namespace feedline::engine {

// How one sample is resized: by `job`, by `passes` if there are any, or not at all.
struct Resizing {
  std::optional<Window> WindowRead() const;

  ResizeJob job;
  absl::InlinedVector<ResizeAxisJob, 3> passes;
  bool changes_nothing;
  Window wanted;
};

class Resize final : public JobOperator<Resizing> {
 public:
  // Says which span of each spatial axis becomes how many pixels. No extent is 0.
  using Rule =
      std::function<absl::StatusOr<Spans>(const Sample&, std::span<const int64_t> extents)>;

  // `known` has the output's extent along each spatial axis, or kVaries.
  static OperatorOr Create(const OpContext& context, const ImageLayout& layout, const Shape& known,
                           Rule rule);
  Resize(const OpContext& context, TensorSpec output, ImageLayout layout, Rule rule);

  absl::StatusOr<OutputShapes> Describe(const Sample& sample, Resizing& resizing) const override;
  // Returns whether its samples are described by passes and not by a ResizeJob.
  bool goes_axis_by_axis() const { return goes_axis_by_axis_; }

 private:
  absl::Status DescribeJob(const Sample& sample, const Spans& spans, const Shape& shape,
                           Resizing& resizing) const;
  absl::Status DescribePasses(const Sample& sample, const Spans& spans, Resizing& resizing) const;
  absl::Status Emit(const Sample& sample, Resizing& resizing, Work& work) const override;

  const ImageLayout layout_;
  const Rule rule_;
  const ResizeFilters filters_;
  const bool goes_axis_by_axis_;
};

}  // namespace feedline::engine
