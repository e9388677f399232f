#pragma once

#include <cmath>

#include "ops/framework/per_item.h"
#include "ops/grid.h"

namespace feedline::engine {

// Equalises each channel of each plane by itself, in three steps. The tensor is not empty.
struct EqualizeJob {
  static constexpr int kLevels = 256;
  enum Step {
    kCount,  // An item is one part of a channel.
    kMap,    // An item is a channel.
    kApply,  // An item is an element.
  };

  FEEDLINE_HOST_DEVICE int64_t Pixels() const { return grid.depth * grid.height * grid.width; }
  FEEDLINE_HOST_DEVICE int64_t Items() const {
    return grid.planes * grid.channels * (step == kCount ? parts : step == kMap ? 1 : Pixels());
  }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    if (step == kCount) return Count(item / parts, item % parts);
    if (step == kMap) return Map(item);
    const int64_t plane = item / (Pixels() * grid.channels);
    output[item] = tables[(plane * grid.channels + item % grid.channels) * kLevels + input[item]];
  }

  void RunOnCpu() const;
  void RunOnGpu(Work& work) const;

  FEEDLINE_HOST_DEVICE void Count(int64_t channel, int64_t part) const {
    uint32_t* const own = counts + (channel * parts + part) * kLevels;
    for (int level = 0; level < kLevels; ++level) own[level] = 0;
    const uint8_t* const from =
        input + grid.Index(channel / grid.channels, 0, 0, 0) + channel % grid.channels;
    for (int64_t i = part; i < Pixels(); i += parts) ++own[from[i * grid.channels]];
  }

  // Makes a channel's table. The darkest level becomes 0 and the lightest 255, unless they are the
  // same level.
  FEEDLINE_HOST_DEVICE void Map(int64_t channel) const {
    int64_t darkest = 0;
    int64_t lighter = 0;
    for (int level = 0; level < kLevels; ++level) {
      int64_t count = 0;
      for (int part = 0; part < parts; ++part)
        count += counts[(channel * parts + part) * kLevels + level];
      (darkest == 0 ? darkest : lighter) += count;
      tables[channel * kLevels + level] = NewLevel(level, darkest, lighter);
    }
  }

  // Returns what `level` becomes. `darkest` counts the pixels of the darkest level, and `lighter`
  // those of the later levels up to this one.
  FEEDLINE_HOST_DEVICE uint8_t NewLevel(int level, int64_t darkest, int64_t lighter) const {
    const auto others = static_cast<float>(Pixels() - darkest);
    return static_cast<uint8_t>(others == 0
                                    ? static_cast<float>(level)
                                    : std::rint(static_cast<float>(lighter) * (255 / others)));
  }

  const uint8_t* input;
  uint8_t* output;
  Grid grid;
  int parts;
  uint32_t* counts;  // The shape is [planes, channels, parts, levels].
  uint8_t* tables;   // The shape is [planes, channels, levels].
  Step step;
};

// The cooperative form of all three steps, for few channels. See equalize_kernel.cuh.
struct EqualizeTileJob {
  static constexpr int kThreads = EqualizeJob::kLevels;
  static constexpr int kResidentBlocks = 4;
  static constexpr int kMaxChannels = 4;
  static constexpr int kTilePixels = 2048;  // Only the last step uses tiles of this size.

  FEEDLINE_HOST_DEVICE uint32_t TilesPerPlane() const {
    if (job.step == EqualizeJob::kCount) return job.parts;
    if (job.step == EqualizeJob::kMap) return static_cast<uint32_t>(job.grid.channels);
    return static_cast<uint32_t>((job.Pixels() + kTilePixels - 1) / kTilePixels);
  }
  int64_t Tiles() const { return job.grid.planes * TilesPerPlane(); }

  EqualizeJob job;
};

}  // namespace feedline::engine
