#include "ops/pillow/edits.h"

#include <algorithm>

#include "ops/color/equalize_job.h"
#include "ops/pillow/levels_job.h"
#include "ops/pillow/pixel_jobs.h"

namespace feedline::engine::pillow {
namespace {

// Runs edits on images of one size. It takes scratch memory when an edit first needs it.
class Editor {
 public:
  Editor(const Extents& image, bool as_tensor, Work& work)
      : image_(image), as_tensor_(as_tensor), work_(work) {}

  absl::Status Apply(const Edit& edit, const uint8_t* from, uint8_t* to) {
    from_ = from;
    to_ = to;
    // Beyond this bound, every result is saturated anyway.
    const auto value = static_cast<float>(std::clamp(edit.value, -1e6, 1e6));
    const Luma luma = Luma::For(as_tensor_);
    switch (edit.operation) {
      case Operation::kInvert:
        return MapLevels(LevelsJob::kSolarize, 0);
      case Operation::kPosterize:
        return MapLevels(LevelsJob::kPosterize, value);
      case Operation::kSolarize:
        return MapLevels(LevelsJob::kSolarize, value);
      case Operation::kSolarizeAdd:
        return MapLevels(LevelsJob::kSolarizeAdd, value);
      case Operation::kAutocontrast:
        return MapLevels(LevelsJob::kAutocontrast, 0);
      case Operation::kEqualize:
        return MapLevels(LevelsJob::kEqualize, 0);
      case Operation::kBrightness:
        return MapLevels(LevelsJob::kBrightness, value);
      case Operation::kContrast:
        return MapLevels(LevelsJob::kContrast, value);
      case Operation::kSaturation:
        return Run(SaturationJob{from, to, image_.Pixels(), luma, value});
      case Operation::kHue:
        return Run(HueJob{from, to, image_.Pixels(), std::fmod(edit.value, 1), as_tensor_});
      case Operation::kSharpness:
        return Run(SharpnessJob{from, to, image_, value});
      case Operation::kGrayscale:
        return Run(SaturationJob{from, to, image_.Pixels(), luma, 0});
      case Operation::kBlur:
      case Operation::kBlurUpTo:
        return Blur(std::abs(value));
      default:
        WarpJob warp = edit.warp;
        warp.input = from;
        warp.output = to;
        return Run(warp);
    }
  }

 private:
  template <typename Job>
  absl::Status Run(const Job& job) {
    work_.Run(job);
    return absl::OkStatus();
  }

  absl::Status Reserve(void*& memory, int64_t bytes) {
    if (memory != nullptr) return absl::OkStatus();
    FEEDLINE_ASSIGN(memory, work_.Scratch({(bytes + 3) / 4}, DType::kUint32));
    return absl::OkStatus();
  }

  // EqualizeJob counts levels and applies tables on both devices, so only the tables are made here.
  absl::Status MapLevels(LevelsJob::Kind kind, float value) {
    const int parts =
        work_.on_gpu() ? static_cast<int>(std::min<int64_t>(image_.Pixels() / 8192 + 1, 32)) : 2;
    const int64_t table_bytes = image_.channels * LevelsJob::kLevels;
    FEEDLINE_RETURN_IF_ERROR(Reserve(levels_, table_bytes * (1 + parts * int64_t{4})));
    auto* const tables = static_cast<uint8_t*>(levels_);
    auto* const counts = static_cast<uint32_t*>(levels_) + table_bytes / 4;
    const Grid grid{1, 1, image_.height, image_.width, image_.channels};
    if (kind >= LevelsJob::kContrast) {
      EqualizeJob count{from_, nullptr, grid, parts, counts, tables, EqualizeJob::kCount};
      if (kind == LevelsJob::kContrast && image_.channels == 3) {
        // The output is not yet written, so it can hold the grey image.
        work_.Run(GrayJob{from_, to_, image_.Pixels(), 3, 1, Luma::For(as_tensor_)});
        count.input = to_;
        count.grid.channels = 1;
      }
      work_.Run(count);
    }
    work_.Run(LevelsJob{kind, value, as_tensor_, image_, parts, counts, tables});
    return Run(EqualizeJob{from_, to_, grid, parts, counts, tables, EqualizeJob::kApply});
  }

  // Three boxes have the Gaussian's variance if each has a third of it. A box has a whole radius,
  // and a fraction of the next pixel on each side.
  absl::Status Blur(float sigma) {
    constexpr float kMaxSigma = 100;
    if (sigma > kMaxSigma) return Invalid("the limit for a blur is ", kMaxSigma, ", got ", sigma);
    const float variance = sigma * sigma / 3;
    const float whole = std::floor((static_cast<float>(std::sqrt(12.0 * variance + 1)) - 1) / 2);
    const float fraction = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) /
                           (6 * (variance - (whole + 1) * (whole + 1)));
    const float radius = whole + fraction;
    constexpr uint32_t kOne = 1U << BoxBlurJob::kFractionBits;
    BoxBlurJob job{.input = from_, .image = image_, .radius = static_cast<int>(radius)};
    job.weight = static_cast<uint32_t>(static_cast<float>(kOne) / (radius * 2 + 1));
    job.outer_weight = (kOne - std::min(kOne, (2 * job.radius + 1) * job.weight)) / 2;
    FEEDLINE_RETURN_IF_ERROR(Reserve(half_blurred_, image_.Bytes()));
    for (int pass = 0; pass < 6; ++pass) {
      job.along_rows = pass < 3;
      job.output = pass % 2 == 0 ? static_cast<uint8_t*>(half_blurred_) : to_;
      work_.Run(job);
      job.input = job.output;
    }
    return absl::OkStatus();
  }

  const Extents image_;
  const bool as_tensor_;
  Work& work_;
  const uint8_t* from_ = nullptr;
  uint8_t* to_ = nullptr;
  void* levels_ = nullptr;  // This has the tables, and then the counts.
  void* half_blurred_ = nullptr;
};

}  // namespace

const Strings& OperationNames() {
  static const Strings names = {"identity",
                                "invert",
                                "posterize",
                                "solarize",
                                "solarize_add",
                                "autocontrast",
                                "equalize",
                                "brightness",
                                "contrast",
                                "saturation",
                                "hue",
                                "sharpness",
                                "grayscale",
                                "blur",
                                "blur_up_to",
                                "rotate",
                                "shear_x",
                                "shear_y",
                                "translate_x",
                                "translate_y",
                                "translate_x_fraction",
                                "translate_y_fraction"};
  return names;
}

bool ChangesNothing(const Edit& edit, int64_t channels) {
  switch (edit.operation) {
    case Operation::kIdentity:
      return true;
    case Operation::kSaturation:
    case Operation::kHue:
    case Operation::kGrayscale:
      return channels == 1;
    default:
      return edit.operation >= Operation::kBlur && edit.value == 0;
  }
}

absl::Status ApplyEdits(std::span<const Edit> edits, const Extents& image, bool as_tensor,
                        Work& work) {
  // The edits write to these two in turn, so that the last writes the output.
  void* targets[2] = {};
  FEEDLINE_ASSIGN(targets[0], work.Output(0));
  if (edits.size() > 1) {
    FEEDLINE_ASSIGN(targets[1], work.Scratch({image.Bytes()}, DType::kUint8));
  }
  Editor editor(image, as_tensor, work);
  const auto* from = static_cast<const uint8_t*>(work.Input(0));
  for (size_t i = 0; i < edits.size(); ++i) {
    auto* const to = static_cast<uint8_t*>(targets[(edits.size() - 1 - i) % 2]);
    FEEDLINE_RETURN_IF_ERROR(editor.Apply(edits[i], from, to));
    from = to;
  }
  return absl::OkStatus();
}

}  // namespace feedline::engine::pillow
