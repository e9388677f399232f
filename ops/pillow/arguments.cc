#include "ops/pillow/arguments.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>

#include "ops/image/layout.h"

namespace feedline::engine::pillow {

absl::StatusOr<TensorSpec> ImageSpec(const OpContext& context) {
  TensorSpec spec = context.inputs[0];
  if (spec.dtype != DType::kUint8)
    return Invalid("expected an image of uint8, got ", Name(spec.dtype));
  if (spec.shape.size() != 3 || !(spec.layout.empty() || spec.layout == "HWC")) {
    return Invalid("expected an image in the layout HWC, got the shape ", ToString(spec.shape),
                   spec.layout.empty() ? "" : " in the layout ", spec.layout);
  }
  spec.layout = "HWC";
  return spec;
}

absl::StatusOr<Extents> CheckedExtents(const Shape& shape) {
  const Extents extents{shape[0], shape[1], shape[2]};
  if (extents.height < 1 || extents.width < 1 || (extents.channels != 1 && extents.channels != 3))
    return Invalid("needs an image with pixels of 1 or 3 channels, got ", ToString(shape));
  if (std::max(extents.height, extents.width) > kMaxImageExtent || extents.Bytes() >> 31 != 0) {
    return Invalid("an image of ", ToString(shape), " is too large: the limits are ",
                   kMaxImageExtent, " pixels a side, and 2^31 values");
  }
  return extents;
}

absl::StatusOr<std::vector<int>> PlacesOfWords(const Arguments& args, const char* name,
                                               const Strings& known) {
  std::vector<int> places;
  for (const std::string& word : args.StringList(name)) {
    const auto found = std::ranges::find(known, word);
    if (found == known.end())
      return InArgument(Invalid("\"", word, "\" is none of ", absl::StrJoin(known, ", ")), name);
    places.push_back(static_cast<int>(found - known.begin()));
  }
  return places;
}

Arg Interpolations::ForResizing() {
  return Arg::String("interpolation",
                     "`nearest`, `bilinear`, `bicubic`, `lanczos`, `box` or `hamming`. From a "
                     "list, one is drawn for each sample.")
      .List(1)
      .Default(Strings{"bilinear"});
}

Arg Interpolations::ForWarping() {
  return Arg::String("interpolation",
                     "`nearest`, `bilinear` or `bicubic`. From a list, one is drawn for each warp.")
      .List(1)
      .Default(Strings{"nearest"});
}

absl::StatusOr<Interpolations> Interpolations::Read(const Arguments& args, Interpolation last) {
  Strings known = {"nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"};
  known.resize(static_cast<size_t>(last) + 1);
  Interpolations result;
  FEEDLINE_ASSIGN(result.choices_, PlacesOfWords(args, "interpolation", known));
  return result;
}

Arg FillArg(const char* doc) { return Arg::Int("fill", doc).List(1, 3).Range(0, 255).Default(0); }

absl::StatusOr<Color> ReadFill(const Arguments& args) {
  const Ints& values = args.IntList("fill");
  if (values.size() == 2) return InArgument(Invalid("needs 1 or 3 values, got 2"), "fill");
  Color color{};
  for (size_t c = 0; c < 3; ++c)
    color.channels[c] = static_cast<uint8_t>(values[c % values.size()]);
  return color;
}

Arg AsTensorArg() {
  return Arg::Bool("as_tensor",
                   "Computes as torchvision does on a uint8 tensor, and not on a Pillow image.")
      .Default(0);
}

Arg Interval::Declare(const char* name, const char* doc, double low, double high) {
  return Arg::Float(name, doc).List(2, 2).Default(Floats{low, high});
}

Interval Interval::Read(const Arguments& args, const char* name) {
  const auto [low, high] = std::ranges::minmax(args.FloatList(name));
  return {low, high};
}

double Interval::DrawRatio(RandomStream& random) const {
  return std::exp(random.Uniform(std::log(low), std::log(high)));
}

int64_t RoundToEven(double value) { return std::llrint(std::clamp(value, -0x1p40, 0x1p40)); }

}  // namespace feedline::engine::pillow
