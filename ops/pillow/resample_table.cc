#include "ops/pillow/resample_table.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/framework/cancellation.h"
#include "ops/pillow/resample_job.h"

namespace feedline::engine::pillow {
namespace {

double RadiusOf(Interpolation interpolation) {
  switch (interpolation) {
    case Interpolation::kBox:
      return 0.5;
    case Interpolation::kBicubic:
      return 2;
    case Interpolation::kLanczos:
      return 3;
    default:
      return 1;
  }
}

double Sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

inline double WeightAt(Interpolation interpolation, double offset) {
  const double x = std::abs(offset);
  switch (interpolation) {
    case Interpolation::kBox:
      return offset > -0.5 && offset <= 0.5 ? 1 : 0;
    case Interpolation::kBicubic:
      return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
    case Interpolation::kLanczos:
      return x < 3 ? Sinc(x) * Sinc(x / 3) : 0;
    case Interpolation::kHamming:
      return x < 1 ? Sinc(x) * (double{0.54F} + double{0.46F} * std::cos(x * std::numbers::pi)) : 0;
    default:
      return x < 1 ? 1 - x : 0;
  }
}

void StoreWeight(double weight, int64_t tap, int16_t* entry) {
  const auto fixed =
      static_cast<int>(weight * (1 << ResampleJob::kFractionBits) + std::copysign(0.5, weight));
  int16_t* const place = entry + ResampleJob::PlaceOf(tap);
  place[0] = static_cast<int16_t>(fixed >> ResampleJob::kLowBits);
  place[2] = static_cast<int16_t>(fixed & ((1 << ResampleJob::kLowBits) - 1));
}

}  // namespace

ResampleAxis::ResampleAxis(int64_t in_extent, int64_t out_extent, Interpolation interpolation,
                           bool antialias)
    : in_extent_(in_extent),
      out_extent_(out_extent),
      interpolation_(interpolation),
      scale_(static_cast<double>(in_extent) / static_cast<double>(out_extent)),
      stretch_(antialias && interpolation != Interpolation::kNearest ? std::max(scale_, 1.0) : 1),
      radius_(RadiusOf(interpolation) * stretch_) {}

PixelRange ResampleAxis::ReachOf(int64_t output) const {
  // These are the pixels whose own centres lie within the radius.
  const double begin = std::max(CentreOf(output) - radius_ + 0.5, 0.0);
  const double end = CentreOf(output) + radius_ + 0.5;
  return {static_cast<int64_t>(begin), std::min(static_cast<int64_t>(end), in_extent_)};
}

PixelRange ResampleAxis::InputOf(PixelRange outputs) const {
  if (!changes_size()) return outputs;
  return {ReachOf(outputs.begin).begin, ReachOf(outputs.end - 1).end};
}

size_t ResampleAxis::TableBytes(PixelRange outputs) const {
  const auto taps = static_cast<int64_t>(2 * radius_) + 2;
  return outputs.size() * (sizeof(int32_t) + ResampleJob::EntryLength(taps) * sizeof(int16_t)) +
         taps * sizeof(double);
}

ResampleAxis::Table ResampleAxis::NearestTableOf(PixelRange outputs) const {
  const PixelRange inputs = InputOf(outputs);
  Table table{1, std::vector<int32_t>(outputs.size())};
  table.weights.resize(outputs.size() * ResampleJob::EntryLength(1));
  // Pillow adds up its steps. Their rounding errors decide a centre that falls between two pixels.
  double centre = scale_ / 2;
  for (int64_t i = -outputs.begin; i < outputs.size(); ++i) {
    const int64_t pixel = std::clamp(static_cast<int64_t>(centre), inputs.begin, inputs.end - 1);
    centre += scale_;
    if (i < 0) continue;
    table.first[i] = static_cast<int32_t>(pixel - inputs.begin);
    StoreWeight(1, 0, &table.weights[i * ResampleJob::EntryLength(1)]);
  }
  return table;
}

ResampleAxis::Table ResampleAxis::TableOf(PixelRange outputs) const {
  if (interpolation_ == Interpolation::kNearest || !changes_size()) return NearestTableOf(outputs);
  const PixelRange inputs = InputOf(outputs);
  int64_t taps = 1;
  for (int64_t i = outputs.begin; i < outputs.end; ++i) taps = std::max(taps, ReachOf(i).size());
  const int64_t entry_length = ResampleJob::EntryLength(taps);
  Table table{static_cast<int>(taps), std::vector<int32_t>(outputs.size()),
              std::vector<int16_t>(outputs.size() * entry_length)};

  std::vector<double> weights(taps);
  const double inverse_stretch = 1 / stretch_;
  CancellationCheck cancellation;
  for (int64_t i = 0; i < outputs.size() && !cancellation.ShouldStop(taps); ++i) {
    const PixelRange reach = ReachOf(outputs.begin + i);
    const double centre = CentreOf(outputs.begin + i);
    double total = 0;
    for (int64_t tap = 0; tap < reach.size(); ++tap) {
      const double offset = static_cast<double>(reach.begin + tap) - centre + 0.5;
      total += weights[tap] = WeightAt(interpolation_, offset * inverse_stretch);
    }
    // All entries have as many taps, so those near the end start early, with weights of zero.
    const int64_t first = std::min(reach.begin, inputs.end - taps);
    table.first[i] = static_cast<int32_t>(first - inputs.begin);
    for (int64_t tap = 0; tap < reach.size() && total != 0; ++tap)
      StoreWeight(weights[tap] / total, reach.begin - first + tap,
                  &table.weights[i * entry_length]);
  }
  return table;
}

}  // namespace feedline::engine::pillow
