#include "server/compile/migration.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace feedline::engine {
namespace {

// The value that an argument had in version 1 when it was not given.
struct OldDefault {
  std::vector<std::string_view> operators;
  std::string_view argument;
  // This is the value as it would be typed in a spec.
  std::vector<std::string> value;
  // Unless this is empty, the default applies only to an operator that was given one of these
  // arguments.
  std::vector<std::string_view> if_given;
  // The default does not apply to an operator that was given one of these arguments.
  std::vector<std::string_view> unless_given;
};

// Returns the old defaults that change a dataset's fingerprint, or whether it can be listed at all.
std::vector<OldDefault> ListingDefaults() {
  return {
      // readers.file and readers.csv. The first rows also cover other readers.
      {{"readers.file", "readers.csv", "readers.numpy"}, "pair_by", {"position"}},
      {{"readers.file", "readers.csv", "readers.numpy", "readers.coco"},
       "normalize_names",
       {"false"}},
      {{"readers.file"},
       "file_filters",
       {"*.jpg", "*.jpeg", "*.png", "*.bmp", "*.tif", "*.tiff", "*.pnm", "*.ppm", "*.pgm", "*.pbm",
        "*.jp2", "*.webp", "*.flac", "*.ogg", "*.wav"}},
      {{"readers.file"}, "label_separator", {" \t"}, {"named_labels", "class_map"}},
      {{"readers.csv"}, "decimal", {"."}},
      {{"readers.csv"}, "label_separator", {";|,"}, {"named_labels", "class_map"}},

      // readers.coco, readers.webdataset and readers.tfrecord.
      {{"readers.coco"}, "category_order", {"file"}},
      {{"readers.coco"}, "allow_missing_masks", {"true"}},
      {{"readers.coco"}, "check_boxes", {"false"}},
      {{"readers.coco"}, "background_label", {"0"}},
      {{"readers.webdataset"}, "case_sensitive_extensions", {"true"}},
      {{"readers.tfrecord"}, "missing_feature_behavior", {"default"}},
  };
}

std::vector<OldDefault> OtherDefaults() {
  const std::vector<std::string_view> image_decoders = {"decoders.image", "decoders.image_crop",
                                                        "decoders.image_random_crop",
                                                        "decoders.image_slice"};
  return {
      // Readers and labels.
      {{"readers.coco"}, "check_image_size", {"false"}},
      {{"readers.webdataset"}, "missing_component_behavior", {"empty"}},
      {{"readers.webdataset"}, "parse_integers", {"false"}},
      {{"one_hot"}, "check_labels", {"false"}},
      {{"mix_batch"}, "are_targets", {"false"}},
      {{"decoders.audio"}, "length_from", {"header"}},

      // Decoders.
      {image_decoders, "adjust_orientation", {"false"}},
      {image_decoders, "significant_bits", {"16"}},
      {{"peek_image_shape"}, "adjust_orientation", {"false"}},
      // This row must come before the next, which gives the argument that it looks for.
      {{"peek_image_shape"}, "count_alpha", {"false"}, {}, {"image_type"}},
      {{"peek_image_shape"}, "image_type", {"ANY_DATA"}},

      // Other operators.
      {{"brightness", "brightness_contrast", "color_space_conversion", "color_twist", "contrast",
        "crop", "crop_mirror_normalize", "equalize", "flip", "gaussian_blur", "hsv", "hue",
        "random_resized_crop", "resize", "rotate", "saturation", "warp_affine"},
       "infer_layout",
       {"false"}},
      {{"hsv"}, "dtype", {"uint8"}},
      {{"random.uniform"}, "round_to_nearest", {"true"}, {"dtype"}, {"values"}},
  };
}

bool IsGivenAny(const v1::Operator& op, const std::vector<std::string_view>& names) {
  return std::ranges::any_of(op.arguments(), [&](const v1::Argument& given) {
    return std::ranges::count(names, given.name()) > 0;
  });
}

void Apply(const std::vector<OldDefault>& defaults, v1::Pipeline& pipeline) {
  for (v1::Operator& op : *pipeline.mutable_operators()) {
    for (const OldDefault& old : defaults) {
      if (std::ranges::count(old.operators, op.type()) == 0 || IsGivenAny(op, {old.argument}) ||
          IsGivenAny(op, old.unless_given) ||
          (!old.if_given.empty() && !IsGivenAny(op, old.if_given))) {
        continue;
      }
      v1::Argument& added = *op.add_arguments();
      added.set_name(std::string(old.argument));
      added.mutable_value()->mutable_untyped()->mutable_values()->Add(old.value.begin(),
                                                                      old.value.end());
    }
  }
}

}  // namespace

void ListAsVersion1(v1::Pipeline& pipeline) { Apply(ListingDefaults(), pipeline); }

void Migrate(v1::Pipeline& pipeline) {
  if (pipeline.format_version() != 1) return;
  ListAsVersion1(pipeline);
  Apply(OtherDefaults(), pipeline);
  // In version 1, a seed of -1 meant no seed, and pad_last_batch had no effect.
  if (pipeline.seed() == -1) pipeline.clear_seed();
  if (!pipeline.has_last_batch()) pipeline.set_last_batch(v1::LAST_BATCH_PARTIAL);
}

}  // namespace feedline::engine
