// decoders.image, decoders.image_crop and decoders.image_random_crop.
#include "ops/decoders/image_decoder.h"

#include "core/schema/schema.h"
#include "ops/image/crop_window.h"

namespace feedline::engine {

absl::StatusOr<OpenedImage> OpenImage(const ImageDecoderOptions& options, const Sample& sample) {
  FEEDLINE_ASSIGN(std::unique_ptr<ImageReader> reader, ImageReader::Open(sample.input(0).Bytes()));
  const ImageHeader header = reader->header();
  FEEDLINE_ASSIGN(const Window window, options.choose_window(sample, header.height, header.width));
  return OpenedImage{std::move(reader),
                     {window, options.color, options.fast_idct},
                     {window.height, window.width, Channels(options.color, header.format)}};
}

namespace {

class ImageDecoder final : public Operator {
 public:
  ImageDecoder(ImageDecoderOptions options, int64_t height, int64_t width)
      : options_(std::move(options)), height_(height), width_(width) {}

  std::vector<TensorSpec> Outputs() const override {
    const int64_t channels = options_.color == ColorSpace::kAnyData
                                 ? kVaries
                                 : Channels(options_.color, PixelFormat::kRgb);
    return {{DType::kUint8, {height_, width_, channels}, "HWC"}};
  }

  absl::Status Run(CpuSample& sample) const override {
    FEEDLINE_ASSIGN(const OpenedImage image, OpenImage(options_, sample));
    FEEDLINE_ASSIGN(std::byte* const out, sample.Allocate(0, image.shape));
    return image.reader->Decode(image.decode, sample.budget(), reinterpret_cast<uint8_t*>(out));
  }

  absl::StatusOr<std::unique_ptr<Launcher>> NewLauncher(
      const LauncherEnvironment& environment) const override {
    if constexpr (cuda::kCompiledIn) {
      return NewMixedDecoder(options_, environment);
    } else {
      return cuda::NotCompiledIn();
    }
  }

 private:
  const ImageDecoderOptions options_;
  const int64_t height_;
  const int64_t width_;
};

OperatorOr MakeDecoder(const OpContext& context,
                       decltype(ImageDecoderOptions::choose_window) choose_window,
                       int64_t height = kVaries, int64_t width = kVaries) {
  const TensorSpec& input = context.inputs[0];
  if (input.dtype != DType::kUint8 || input.shape.size() != 1) {
    return Invalid("expected a file's bytes (uint8 with one axis), got ", Name(input.dtype), " ",
                   ToString(input.shape));
  }
  const Arguments& args = context.args;
  return std::make_unique<ImageDecoder>(
      ImageDecoderOptions{.choose_window = std::move(choose_window),
                          .color = args.Enum<ColorSpace>("output_type"),
                          .fast_idct = args.Bool("use_fast_idct"),
                          .host_only = args.Bool("gpu_backend"),
                          .hardware_share = args.Float("hw_decoder_load"),
                          .gpu_huffman_pixels = args.Int("hybrid_huffman_threshold")},
      height, width);
}

OperatorOr CreateWhole(const OpContext& context) {
  return MakeDecoder(context, [](const Sample& /*sample*/, int64_t height, int64_t width) {
    return Window{0, 0, width, height};
  });
}

OperatorOr CreateCrop(const OpContext& context) {
  FEEDLINE_ASSIGN(const CropWindow crop, CropWindow::Create(context.args));
  const auto choose = [crop](const Sample& sample, int64_t height,
                             int64_t width) -> absl::StatusOr<Window> {
    FEEDLINE_ASSIGN(const Window window, crop.Choose(sample, height, width));
    FEEDLINE_RETURN_IF_ERROR(CheckInside(window, height, width));
    return window;
  };
  return MakeDecoder(context, choose, crop.KnownHeight(kVaries), crop.KnownWidth(kVaries));
}

OperatorOr CreateRandomCrop(const OpContext& context) {
  FEEDLINE_ASSIGN(const RandomWindow crop, RandomWindow::Create(context));
  return MakeDecoder(context, [crop](const Sample& sample, int64_t height, int64_t width) {
    return crop.Choose(sample.id(), height, width);
  });
}

bool RegisterDecoder(const char* name, const char* doc, std::vector<Arg> args,
                     OperatorOr (*create)(const OpContext&)) {
  args = Args(
      {args,
       {Arg::Enum("output_type", "DALIImageType",
                  {{0, "RGB"}, {1, "BGR"}, {2, "GRAY"}, {3, "YCbCr"}, {4, "ANY_DATA"}},
                  "Colour space of the output. `ANY_DATA` keeps the file's grey or alpha channels.")
            .Default(0),
        Arg::Bool("use_fast_idct", "Uses libjpeg-turbo's less exact transform.").Default(0),
        Arg::Word("gpu_backend", {"auto", "host"},
                  "With `device=\"mixed\"`: `host` decodes everything on the CPU and uploads it."),
        Arg::Float("hw_decoder_load", "Share of the images for nvJPEG's hardware engines.")
            .Default(0.65)
            .Range(0, 1),
        Arg::Int("hybrid_huffman_threshold",
                 "Pixels above which nvJPEG's threads leave Huffman decoding to the GPU.")
            .Default(1'000'000),
        Arg::Bool("jpeg_fancy_upsampling", "Has no effect: chroma is always interpolated."),
        Arg::String("cache_type").Ignored()}});
  for (const char* flag : {"affine", "memory_stats", "split_stages", "use_chunk_allocator",
                           "cache_batch_copy", "cache_debug"}) {
    args.push_back(Arg::Bool(flag).Ignored());
  }
  for (const char* hint :
       {"device_memory_padding", "device_memory_padding_jpeg2k", "host_memory_padding",
        "host_memory_padding_jpeg2k", "preallocate_height_hint", "preallocate_width_hint",
        "cache_size", "cache_threshold"}) {
    args.push_back(Arg::Int(hint).Ignored());
  }
  return Register({.name = name,
                   .doc = doc,
                   .stages = {Stage::kCpu, Stage::kMixed},
                   .args = std::move(args),
                   .create = create});
}

const bool kWholeRegistered = RegisterDecoder(
    "decoders.image",
    "Decodes a JPEG or PNG, told apart by content, to uint8 HWC. EXIF orientation is ignored.", {},
    CreateWhole);

const bool kCropRegistered = RegisterDecoder(
    "decoders.image_crop", "Decodes a window of an image. Equals `decoders.image`, then `crop`.",
    CropWindow::Args(), CreateCrop);

const bool kRandomCropRegistered =
    RegisterDecoder("decoders.image_random_crop", "Decodes a random window of an image.",
                    RandomWindow::Args(), CreateRandomCrop);

}  // namespace
}  // namespace feedline::engine
