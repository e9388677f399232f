#include "core/schema/schema.h"
#include "ops/color/affine.h"
#include "ops/decoders/pixels.h"
#include "ops/framework/job_operator.h"
#include "ops/image/assumed_layout.h"

namespace feedline::engine {
namespace {

int ChannelsOf(ColorSpace space) { return Channels(space, PixelFormat::kRgb); }

// The weights are those of ITU-R BT.601. In YCbCr, luma runs from 16 to 235 and chroma from 16 to
// 240.
Affine FromRgb(ColorSpace space) {
  constexpr std::array<double, 4> kLuma = {0.299, 0.587, 0.114};
  if (space == ColorSpace::kGray) return {{kLuma}};
  if (space == ColorSpace::kBgr) return {{{{0, 0, 1}, {0, 1, 0}, {1, 0, 0}}}};
  if (space == ColorSpace::kRgb) return Affine::Scale(1);
  constexpr double kBlue = 112.0 / 255 / (1 - kLuma[2]);
  constexpr double kRed = 112.0 / 255 / (1 - kLuma[0]);
  return Affine{{{kLuma, {0, 0, 1}, {1, 0, 0}}}}.Then(
      {{{{219.0 / 255, 0, 0, 16}, {-kBlue, kBlue, 0, 128}, {-kRed, 0, kRed, 128}}}});
}

Affine ToRgb(ColorSpace space) {
  return space == ColorSpace::kGray ? Affine{{{{1}, {1}, {1}}}} : FromRgb(space).Inverse();
}

Shape WithChannels(Shape shape, ColorSpace space) {
  shape.back() = ChannelsOf(space);
  return shape;
}

class Conversion final : public JobOperator<ColorJob> {
 public:
  static OperatorOr Create(const OpContext& context) {
    const TensorSpec& input = context.inputs[0];
    const auto from = context.args.Enum<ColorSpace>("image_type");
    if (input.dtype != DType::kUint8) return Invalid("expected uint8, got ", Name(input.dtype));
    FEEDLINE_RETURN_IF_ERROR(CheckChannelsLast(input, ChannelsOf(from)));
    return std::make_unique<Conversion>(context, from,
                                        context.args.Enum<ColorSpace>("output_type"));
  }

  Conversion(const OpContext& context, ColorSpace from, ColorSpace to)
      : JobOperator(context, {DType::kUint8, WithChannels(context.inputs[0].shape, to),
                              LayoutOfPixels(context)}),
        from_(from),
        to_(to),
        map_(ToRgb(from).Then(FromRgb(to))) {}

 private:
  absl::StatusOr<OutputShapes> Describe(const Sample& sample, ColorJob& job) const override {
    const Shape& shape = sample.input(0).shape;
    FEEDLINE_RETURN_IF_ERROR(CheckChannelsLast({DType::kUint8, shape}, ChannelsOf(from_)));
    map_.Describe(shape, ChannelsOf(from_), ChannelsOf(to_), job);
    job.in_type = job.out_type = DType::kUint8;
    return WithChannels(shape, to_);
  }

  const ColorSpace from_;
  const ColorSpace to_;
  const Affine map_;
};

Arg SpaceArg(const char* name, const char* doc) {
  return Arg::Enum(name, "DALIImageType", {{0, "RGB"}, {1, "BGR"}, {2, "GRAY"}, {3, "YCbCr"}}, doc)
      .Required();
}

const bool kRegistered = Register({
    .name = "color_space_conversion",
    .doc = "Converts a uint8 image, with its channels on the last axis, to another colour space. "
           "YCbCr follows ITU-R BT.601, with luma from 16 to 235.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = {SpaceArg("image_type", "Colour space of the input."),
             SpaceArg("output_type", "Colour space of the output."), InferLayoutArg()},
    .create = Conversion::Create,
});

}  // namespace
}  // namespace feedline::engine
