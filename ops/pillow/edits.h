// The operations that augmentation policies are made of. Each keeps the image's size.
#pragma once

#include <span>

#include "ops/framework/work.h"
#include "ops/pillow/warping.h"

namespace feedline::engine::pillow {

// The operations from kRotate on are warps.
enum class Operation {
  kIdentity,
  kInvert,
  kPosterize,
  kSolarize,
  kSolarizeAdd,
  kAutocontrast,
  kEqualize,
  kBrightness,
  kContrast,
  kSaturation,
  kHue,
  kSharpness,
  kGrayscale,
  kBlur,
  kBlurUpTo,
  kRotate,
  kShearX,
  kShearY,
  kTranslateX,
  kTranslateY,
  kTranslateXFraction,
  kTranslateYFraction,
};

// Returns the operations' names, in the order of the enumeration.
const Strings& OperationNames();

// An operation for which everything has been drawn.
struct Edit {
  Operation operation;
  double value;
  WarpJob warp;  // Only a warp uses this.
};

// Returns whether the edit would leave an image of that many channels as it is.
bool ChangesNothing(const Edit& edit, int64_t channels);

// Applies one or more edits in turn to input 0, and writes output 0.
absl::Status ApplyEdits(std::span<const Edit> edits, const Extents& image, bool as_tensor,
                        Work& work);

}  // namespace feedline::engine::pillow
