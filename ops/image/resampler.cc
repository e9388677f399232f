#include "ops/image/resampler.h"

#include <algorithm>

#include "ops/axes.h"

namespace feedline::engine {
namespace {

// These bound a worker's scratch memory, and the time that one sample can take.
constexpr int64_t kMaxRowElements = int64_t{1} << 20;
constexpr int64_t kMaxIntermediateElements = int64_t{1} << 32;

Arg FilterArg(const char* name, const char* doc) {
  return Arg::Enum(name, "DALIInterpType",
                   {{0, "INTERP_NN", "nearest"},
                    {1, "INTERP_LINEAR", "linear"},
                    {2, "INTERP_CUBIC", "cubic"},
                    {3, "INTERP_LANCZOS3", "lanczos3"},
                    {4, "INTERP_TRIANGULAR", "triangular"},
                    {5, "INTERP_GAUSSIAN", "gaussian"}},
                   doc)
      .PerSample();
}

NumberArg ChosenFilter(const Arguments& args, const char* name) {
  return args.PerSample(args.Has(name) ? name : "interp_type");
}

}  // namespace

std::vector<Arg> Resampler::Args() {
  return {
      FilterArg("interp_type", "The filter.").Default(1),
      FilterArg("min_filter", "The filter for an axis that shrinks; by default `interp_type`."),
      FilterArg("mag_filter", "The filter for an axis that grows; by default `interp_type`."),
      Arg::Bool("antialias", "Widens the filter when shrinking, as Pillow does.").Default(1),
      Arg::DataType("dtype", "Type of the output: the input's, which is the default, or float32."),
      Arg::Int("minibatch_size").Ignored(),
      Arg::Int("temp_buffer_hint").Ignored(),
  };
}

absl::StatusOr<DType> ResizeFilters::OutputType(const OpContext& context) {
  const DType in = context.inputs[0].dtype;
  if (in != DType::kUint8 && in != DType::kUint16 && in != DType::kInt16 && in != DType::kFloat32) {
    return Invalid("expected an image of uint8, uint16, int16 or float32, got ", Name(in));
  }
  return OwnTypeOrFloat(context);
}

ResizeFilters::ResizeFilters(const Arguments& args)
    : shrinking_(ChosenFilter(args, "min_filter")),
      enlarging_(ChosenFilter(args, "mag_filter")),
      antialias_(args.Bool("antialias")) {}

absl::StatusOr<ResizeAxis> ResizeFilters::Map(const Sample& sample, const Span& span) const {
  const bool shrinks = std::abs(span.end - span.start) > static_cast<double>(span.extent);
  FEEDLINE_ASSIGN(const double filter, (shrinks ? shrinking_ : enlarging_).GetScalar(sample));
  return ResizeAxis::Map(span.start, span.end, span.extent,
                         static_cast<Filter>(static_cast<int>(filter)), antialias_);
}

absl::StatusOr<Resampler> Resampler::Create(const OpContext& context) {
  FEEDLINE_ASSIGN(const ImageLayout layout, ImageLayout::Of(context.inputs[0]));
  FEEDLINE_ASSIGN(const DType out_type, ResizeFilters::OutputType(context));
  return Resampler(context, layout, out_type);
}

Resampler::Resampler(const OpContext& context, ImageLayout layout, DType out_type)
    : layout_(layout),
      channels_(layout.Geometry(context.inputs[0].shape).channels),
      out_type_(out_type),
      filters_(context.args) {}

TensorSpec Resampler::OutputSpec(int64_t height, int64_t width) const {
  return {out_type_, layout_.ShapeOf(height, width, channels_), layout_.name()};
}

absl::StatusOr<ImageGeometry> Resampler::Input(const Sample& sample) const {
  const Shape& shape = sample.input(0).shape;
  if (Volume(shape) == 0) return Invalid("cannot resize an empty image of shape ", ToString(shape));
  return layout_.Geometry(shape);
}

absl::StatusOr<Shape> Resampler::Describe(const Sample& sample, const std::array<Span, 2>& spans,
                                          ResizeJob& job) const {
  job.in_type = sample.input(0).dtype;
  job.out_type = out_type_;
  job.in = layout_.Geometry(sample.input(0).shape);
  Shape shape = layout_.ShapeOf(spans[0].extent, spans[1].extent, job.in.channels);
  job.out = layout_.Geometry(shape);
  if (std::max(job.in.height, job.out.height) > kMaxImageExtent ||
      std::max(job.in.width, job.out.width) > kMaxRowElements / job.in.channels ||
      job.out.height * job.in.width * job.in.channels > kMaxIntermediateElements) {
    return Invalid("resizing ", ToString(sample.input(0).shape), " to ", ToString(shape),
                   " is too large: the limits are ", kMaxImageExtent, " rows, ", kMaxRowElements,
                   " values in a row, and 2^32 for output rows times input values in a row");
  }
  FEEDLINE_ASSIGN(job.y, filters_.Map(sample, spans[0]));
  FEEDLINE_ASSIGN(job.x, filters_.Map(sample, spans[1]));
  return shape;
}

}  // namespace feedline::engine
