#include "ops/image/resize/resize_filters.h"

#include "ops/axes.h"

namespace feedline::engine {
namespace {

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

std::vector<Arg> ResizeFilters::Args() {
  return {
      FilterArg("interp_type", "Interpolation filter.").Default(1),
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

}  // namespace feedline::engine
