// crop and crop_mirror_normalize.
#include <bit>

#include "core/schema/schema.h"
#include "ops/axes.h"
#include "ops/image/crop_volume.h"
#include "ops/image/crop_window.h"
#include "ops/image/layout.h"
#include "ops/image/window_job.h"
#include "ops/kernel_operator.h"
#include "ops/tensor/region.h"

namespace feedline::engine {
namespace {

struct Normalization {
  NumberArg mean;
  NumberArg std;
  NumberArg mirror;
  double scale;
  double shift;
};

struct CropOptions {
  CropWindow window;
  ImageLayout in_layout;
  ImageLayout out_layout;
  DType dtype;
  OutOfBounds out_of_bounds;
  NumberArg fill;
  bool pad_channels = false;
  std::optional<Normalization> normalization;

  int64_t OutputChannels(int64_t channels) const {
    if (!pad_channels || channels == kVaries) return channels;
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(channels)));
  }
};

absl::Status CheckPerChannel(size_t count, int64_t channels, const char* name) {
  if (count == 1 || channels == kVaries || static_cast<int64_t>(count) == channels) {
    return absl::OkStatus();
  }
  return InArgument(Invalid("has ", count, " values for ", channels, " channels"), name);
}

absl::StatusOr<PerChannel> ReadPerChannel(const NumberArg& arg, const Sample& sample,
                                          int64_t channels, const char* name) {
  FEEDLINE_ASSIGN(const Numbers numbers, arg.Get(sample));
  FEEDLINE_RETURN_IF_ERROR(CheckPerChannel(numbers.size(), channels, name));
  PerChannel result{static_cast<int>(numbers.size())};
  for (int c = 0; c < result.count; ++c) result.values[c] = static_cast<float>(numbers[c]);
  return result;
}

absl::Status ZeroDeviation() { return InArgument(Invalid("must not be zero"), "std"); }

class Crop final : public KernelOperator<WindowJob> {
 public:
  Crop(TensorSpec output, CropOptions options)
      : KernelOperator(std::move(output)), options_(std::move(options)) {}

 private:
  absl::StatusOr<Shape> Describe(const Sample& sample, WindowJob& job) const override {
    job.in_type = sample.input(0).dtype;
    job.out_type = options_.dtype;
    job.in = options_.in_layout.Geometry(sample.input(0).shape);
    FEEDLINE_ASSIGN(Window window, options_.window.Choose(sample, job.in.height, job.in.width));
    if (options_.out_of_bounds == OutOfBounds::kError) {
      FEEDLINE_RETURN_IF_ERROR(CheckInside(window, job.in.height, job.in.width));
    } else if (options_.out_of_bounds == OutOfBounds::kTrim) {
      window = {std::max<int64_t>(window.x, 0), std::max<int64_t>(window.y, 0),
                std::min(window.width, job.in.width), std::min(window.height, job.in.height)};
    }
    Shape shape = options_.out_layout.ShapeOf(window.height, window.width,
                                              options_.OutputChannels(job.in.channels));
    job.out = options_.out_layout.Geometry(shape);
    job.x = window.x;
    job.y = window.y;
    FEEDLINE_ASSIGN(job.fill,
                    ReadPerChannel(options_.fill, sample, job.out.channels, "fill_values"));
    if (options_.normalization) {
      FEEDLINE_RETURN_IF_ERROR(DescribeNormalization(*options_.normalization, sample, job));
    }
    return shape;
  }

  static absl::Status DescribeNormalization(const Normalization& args, const Sample& sample,
                                            WindowJob& job) {
    FEEDLINE_ASSIGN(const double mirror, args.mirror.GetScalar(sample));
    FEEDLINE_ASSIGN(job.mean, ReadPerChannel(args.mean, sample, job.in.channels, "mean"));
    FEEDLINE_ASSIGN(job.scale, ReadPerChannel(args.std, sample, job.in.channels, "std"));
    for (float& value : std::span(job.scale.values, job.scale.count)) {
      if (value == 0) return ZeroDeviation();
      value = static_cast<float>(args.scale / value);
    }
    job.normalize = true;
    job.flip_x = mirror != 0;
    job.shift = static_cast<float>(args.shift);
    return absl::OkStatus();
  }

  const CropOptions options_;
};

absl::StatusOr<CropOptions> ReadOptions(const OpContext& context, DType default_dtype) {
  const Arguments& args = context.args;
  FEEDLINE_ASSIGN(const DType dtype, ChosenType(args, default_dtype));
  FEEDLINE_ASSIGN(CropWindow window, CropWindow::Create(args));
  FEEDLINE_ASSIGN(const ImageLayout layout, ImageLayout::Of(context.inputs[0]));
  return CropOptions{std::move(window),
                     layout,
                     layout,
                     dtype,
                     args.Enum<OutOfBounds>("out_of_bounds_policy"),
                     args.PerSample("fill_values")};
}

OperatorOr MakeCrop(const OpContext& context, CropOptions options) {
  const ImageGeometry in = options.in_layout.Geometry(context.inputs[0].shape);
  const auto extent = [&](int64_t asked, int64_t whole) {
    return options.out_of_bounds == OutOfBounds::kTrim ? std::min(asked, whole) : asked;
  };
  static_assert(kVaries < 0, "std::min above must keep it");
  const int64_t channels = options.OutputChannels(in.channels);
  FEEDLINE_RETURN_IF_ERROR(
      CheckPerChannel(options.fill.constant().size(), channels, "fill_values"));
  TensorSpec output{
      options.dtype,
      options.out_layout.ShapeOf(extent(options.window.KnownHeight(in.height), in.height),
                                 extent(options.window.KnownWidth(in.width), in.width), channels),
      options.out_layout.name()};
  return std::make_unique<Crop>(std::move(output), std::move(options));
}

OperatorOr CreateCrop(const OpContext& context) {
  if (!ImageLayout::Suits(context.inputs[0])) return CreateVolumeCrop(context);
  FEEDLINE_ASSIGN(CropOptions options, ReadOptions(context, context.inputs[0].dtype));
  return MakeCrop(context, std::move(options));
}

OperatorOr CreateCropMirrorNormalize(const OpContext& context) {
  const Arguments& args = context.args;
  FEEDLINE_ASSIGN(CropOptions options, ReadOptions(context, DType::kFloat32));
  if (const std::string& layout = args.String("output_layout"); !layout.empty()) {
    if (layout != "CHW" && layout != "HWC") {
      return InArgument(Invalid("expected \"CHW\", \"HWC\" or \"\", got ", Quote(layout)),
                        "output_layout");
    }
    options.out_layout = ImageLayout(layout);
  }
  options.pad_channels = args.Bool("pad_output");
  const Normalization& normalization = options.normalization.emplace(
      Normalization{args.PerSample("mean"), args.PerSample("std"), args.PerSample("mirror"),
                    args.Float("scale"), args.Float("shift")});

  const int64_t channels = options.in_layout.Geometry(context.inputs[0].shape).channels;
  if (normalization.mean.is_constant()) {
    FEEDLINE_RETURN_IF_ERROR(CheckPerChannel(args.FloatList("mean").size(), channels, "mean"));
  }
  if (normalization.std.is_constant()) {
    const Floats& deviations = args.FloatList("std");
    FEEDLINE_RETURN_IF_ERROR(CheckPerChannel(deviations.size(), channels, "std"));
    if (std::count(deviations.begin(), deviations.end(), 0) > 0) return ZeroDeviation();
  }
  return MakeCrop(context, std::move(options));
}

std::vector<Arg> CommonArgs() { return Args({CropWindow::Args(), OutOfBoundsArgs()}); }

const bool kCropRegistered = Register({
    .name = "crop",
    .doc = "Cuts a window out of an image, a volume or a sequence of either.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = Args(
        {{Arg::DataType("dtype", "Type of the output; by default the input's.")}, CommonArgs()}),
    .create = CreateCrop,
});

const bool kNormalizeRegistered = Register({
    .name = "crop_mirror_normalize",
    .doc = "Crops, mirrors and transposes an image, and computes "
           "`(input - mean) * (scale / std) + shift` in float32.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = Args({{Arg::Float("mean", "One value, or one for each channel, in the input's units.")
                       .List(1, PerChannel::kMax)
                       .Default(0)
                       .PerSample(),
                   Arg::Float("std", "One value, or one for each channel, in the input's units.")
                       .List(1, PerChannel::kMax)
                       .Default(1)
                       .PerSample(),
                   Arg::Int("mirror", "Flips left to right unless 0.").Default(0).PerSample(),
                   Arg::DataType("dtype", "Type of the output.").Default(Strings{"float32"}),
                   Arg::String("output_layout", "CHW or HWC; empty keeps the input's.")
                       .Default(Strings{"CHW"}),
                   Arg::Float("scale", "Multiplies the result.").Default(1),
                   Arg::Float("shift", "Is added to the result.").Default(0),
                   Arg::Bool("pad_output", "Adds channels of `fill_values` up to a power of two.")
                       .Default(0)},
                  CommonArgs()}),
    .create = CreateCropMirrorNormalize,
});

}  // namespace
}  // namespace feedline::engine
