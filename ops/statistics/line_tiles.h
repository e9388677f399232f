// The GPU's jobs for statistics. They work along one axis of a tensor at a time.
#pragma once

#include <cstdint>

#include "ops/statistics/statistics_jobs.h"

namespace feedline::engine {

// Shares out a tensor of shape [outer, extent, inner] among threads. A line is the `extent`
// elements that differ only along the middle axis. Each thread stays on one line, and neighbouring
// threads take neighbouring elements, whichever axis is the innermost.
//
// A tile is a part of `groups * width` lines. Its threads have the shape [groups, lanes, width].
struct LineTiling {
  static constexpr int kThreads = 256;
  static constexpr int kMaxSteps = 64;  // One thread takes at most this many elements.

  // The lines run along that axis of the fold, or are single elements if it is negative.
  LineTiling(const Fold& fold, int axis);

  int64_t Tiles() const {
    const int in_a_tile = groups * width;
    return (lines + in_a_tile - 1) / in_a_tile * parts;
  }

  int64_t lines;
  int64_t extent;
  int64_t inner = 1;
  int64_t parts;
  int groups;
  int lanes;  // One line has this many threads. It is a power of two if `width` is 1.
  int width;
};

// Reduces each part of each line to one total. `In` is void for a type with no kernel of its own.
template <typename In>
struct ReduceLinesJob {
  static constexpr int kThreads = LineTiling::kThreads;
  static constexpr int kResidentBlocks = 4;
  int64_t Tiles() const { return tiling.Tiles(); }

  ReduceJob job;
  LineTiling tiling;
  // This receives totals of job.TotalType(), with the shape [outer, parts, inner]. If it is null,
  // each total is one of the job's results.
  void* totals;
};

// The output is float32 unless `In` is void.
template <typename In>
struct NormalizeLinesJob {
  static constexpr int kThreads = LineTiling::kThreads;
  static constexpr int kResidentBlocks = 4;
  int64_t Tiles() const { return tiling.Tiles(); }

  NormalizeJob job;
  LineTiling tiling;
};

}  // namespace feedline::engine
