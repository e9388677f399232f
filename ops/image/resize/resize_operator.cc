#include "ops/image/resize/resize_operator.h"

#include <algorithm>

namespace feedline::engine {
namespace {

// These bound a sample's scratch memory, and the time that one sample can take.
constexpr int64_t kMaxRowElements = int64_t{1} << 20;
constexpr int64_t kMaxIntermediateElements = int64_t{1} << 32;

bool IsWhole(const Span& span, int64_t extent) {
  return span == Span{0, static_cast<double>(extent), extent};
}

}  // namespace

std::optional<Window> Resizing::WindowRead() const {
  if (changes_nothing) return wanted.width > 0 ? std::optional(wanted) : std::nullopt;
  if (!passes.empty()) return std::nullopt;
  ResizeJob part = job;
  part.wanted = wanted;
  return part.WindowRead();
}

OperatorOr Resize::Create(const OpContext& context, const ImageLayout& layout, const Shape& known,
                          Rule rule) {
  FEEDLINE_ASSIGN(const DType dtype, ResizeFilters::OutputType(context));
  TensorSpec output{dtype, context.inputs[0].shape, layout.name()};
  std::ranges::copy(known, output.shape.begin() + layout.axes().first);
  return std::make_unique<Resize>(context, std::move(output), layout, std::move(rule));
}

// Frames of bytes take the fixed-point kernels of images. Other sequences go in vectorised passes.
Resize::Resize(const OpContext& context, TensorSpec output, ImageLayout layout, Rule rule)
    : JobOperator(context, std::move(output)),
      layout_(std::move(layout)),
      rule_(std::move(rule)),
      filters_(context.args),
      goes_axis_by_axis_(layout_.is_volume() ||
                         (layout_.is_sequence() && this->output().dtype != DType::kUint8)) {}

absl::StatusOr<OutputShapes> Resize::Describe(const Sample& sample, Resizing& resizing) const {
  Shape shape = sample.input(0).shape;
  if (Volume(shape) == 0) return Invalid("cannot resize an empty image of shape ", ToString(shape));
  const auto [first, count] = layout_.axes();
  FEEDLINE_ASSIGN(const Spans spans, rule_(sample, {&shape[first], count}));
  for (size_t i = 0; i < count; ++i) shape[first + i] = spans[i].extent;
  FEEDLINE_RETURN_IF_ERROR(goes_axis_by_axis_ ? DescribePasses(sample, spans, resizing)
                                              : DescribeJob(sample, spans, shape, resizing));
  return shape;
}

absl::Status Resize::DescribeJob(const Sample& sample, const Spans& spans, const Shape& shape,
                                 Resizing& resizing) const {
  ResizeJob& job = resizing.job;
  job.in_type = sample.input(0).dtype;
  job.out_type = output().dtype;
  job.in = layout_.Geometry(sample.input(0).shape);
  job.out = layout_.Geometry(shape);
  if (std::max(job.in.height, job.out.height) > kMaxImageExtent ||
      std::max(job.in.width, job.out.width) > kMaxRowElements / job.in.channels ||
      job.out.height * job.in.width * job.in.channels > kMaxIntermediateElements / job.in.frames) {
    return Invalid("resizing ", ToString(sample.input(0).shape), " to ", ToString(shape),
                   " is too large: the limits are ", kMaxImageExtent, " rows, ", kMaxRowElements,
                   " values in a row, and 2^32 for output rows times input values in a row");
  }
  FEEDLINE_ASSIGN(job.y, filters_.Map(sample, spans[0]));
  FEEDLINE_ASSIGN(job.x, filters_.Map(sample, spans[1]));
  // A Gaussian filter blurs even at the input's own size.
  resizing.changes_nothing = job.out_type == DType::kUint8 && job.x.filter != Filter::kGaussian &&
                             IsWhole(spans[0], job.in.height) && IsWhole(spans[1], job.in.width);
  return absl::OkStatus();
}

absl::Status Resize::DescribePasses(const Sample& sample, const Spans& spans,
                                    Resizing& resizing) const {
  Shape shape = sample.input(0).shape;
  const size_t first = layout_.axes().first;
  Axes order;
  for (int i = 0; i < std::ssize(spans); ++i) {
    if (std::max(shape[first + i], spans[i].extent) > kMaxImageExtent)
      return Invalid("the limit for each extent is ", kMaxImageExtent);
    if (!IsWhole(spans[i], shape[first + i])) order.push_back(i);
  }
  resizing.changes_nothing = order.empty() && sample.input(0).dtype == output().dtype;
  if (resizing.changes_nothing) return absl::OkStatus();
  if (order.empty()) order.push_back(0);
  // The axis that shrinks most goes first, so that no pass makes more than it must.
  std::ranges::stable_sort(order, {}, [&](int i) {
    return static_cast<double>(spans[i].extent) / static_cast<double>(shape[first + i]);
  });

  DType type = sample.input(0).dtype;
  for (const int i : order) {
    const size_t axis = first + i;
    ResizeAxisJob& pass = resizing.passes.emplace_back(
        ResizeAxisJob{.in_type = type,
                      .out_type = i == order.back() ? output().dtype : DType::kFloat32,
                      .outer = VolumeOf(shape, 0, axis),
                      .in_extent = shape[axis],
                      .out_extent = spans[i].extent,
                      .inner = StrideOf(shape, axis)});
    FEEDLINE_ASSIGN(pass.axis, filters_.Map(sample, spans[i]));
    shape[axis] = pass.out_extent;
    type = pass.out_type;
    FEEDLINE_RETURN_IF_ERROR(CheckedByteSize(shape, type).status());
  }
  return absl::OkStatus();
}

absl::Status Resize::Emit(const Sample& /*sample*/, Resizing& resizing, Work& work) const {
  if (resizing.changes_nothing) return work.Forward(0, 0);
  const void* input = work.Input(0);
  FEEDLINE_ASSIGN(void* const output, work.Output(0));
  if (resizing.passes.empty()) {
    resizing.job.input = input;
    resizing.job.output = output;
    resizing.job.wanted = resizing.wanted;
    work.Run(resizing.job);
  }
  for (ResizeAxisJob& pass : resizing.passes) {
    pass.input = input;
    FEEDLINE_ASSIGN(pass.output,
                    &pass == &resizing.passes.back()
                        ? output
                        : work.Scratch({pass.outer, pass.out_extent, pass.inner}, pass.out_type));
    work.Run(pass);
    input = pass.output;
  }
  return absl::OkStatus();
}

}  // namespace feedline::engine
