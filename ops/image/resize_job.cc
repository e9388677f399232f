#include "ops/image/resize_job.h"

#include <algorithm>
#include <tuple>

#include "ops/image/resize_table.h"

namespace feedline::engine {
namespace {

template <typename In, typename Out>
void ResizeInFloat(const In* input, int64_t in_width, int64_t channels, const ResizeTable& rows,
                   const ResizeTable& columns, Out* corner, int64_t out_width) {
  thread_local std::vector<float> line;
  for (size_t y = 0; y < rows.first.size(); ++y) {
    Out* output = corner + y * out_width * channels;
    line.assign((columns.end - columns.begin) * channels, 0);
    for (int tap = 0; tap < rows.taps; ++tap) {
      const float weight = rows.weights[y * rows.taps + tap];
      if (weight == 0) continue;  // Zero times infinity would not be zero.
      const In* from = input + ((rows.first[y] + tap) * in_width + columns.begin) * channels;
      float* const to = line.data();
      for (size_t i = 0, n = line.size(); i < n; ++i) to[i] += weight * static_cast<float>(from[i]);
    }
    for (size_t x = 0; x < columns.first.size(); ++x) {
      const float* from = line.data() + (columns.first[x] - columns.begin) * channels;
      const float* weights = &columns.weights[x * columns.taps];
      for (int64_t c = 0; c < channels; ++c) {
        float sum = 0;
        for (int tap = 0; tap < columns.taps; ++tap) {
          if (weights[tap] != 0) sum += weights[tap] * from[tap * channels + c];
        }
        *output++ = Convert<Out>(sum);
      }
    }
  }
}

template <typename In>
void ResizePlanes(const ResizeJob& job, const ResizeTable& rows, const ResizeTable& columns) {
  // Past this, single weights are too small for the fixed-point format.
  constexpr int kMostFixedTaps = 512;
  const int64_t channels = job.in.planar ? 1 : job.in.channels;
  for (int64_t plane = 0; plane < job.in.channels / channels; ++plane) {
    const In* input = static_cast<const In*>(job.input) + job.in.Index(0, 0, plane);
    const int64_t offset = job.out.Index(job.wanted.y, job.wanted.x, plane);
    if (job.out_type == DType::kFloat32) {
      ResizeInFloat(input, job.in.width, channels, rows, columns,
                    static_cast<float*>(job.output) + offset, job.out.width);
      continue;
    }
    In* output = static_cast<In*>(job.output) + offset;
    if constexpr (std::is_same_v<In, uint8_t>) {
      if (std::max(rows.taps, columns.taps) <= kMostFixedTaps) {
        ResizeBytes(input, job.in.width, channels, rows, columns, output, job.out.width);
        continue;
      }
    }
    ResizeInFloat(input, job.in.width, channels, rows, columns, output, job.out.width);
  }
}

Window OutputWindow(const ResizeJob& job) {
  return job.wanted.width > 0 ? job.wanted : Window{0, 0, job.out.width, job.out.height};
}

// The start and length of the input that a table for those output pixels uses.
std::pair<int64_t, int64_t> Reach(const ResizeAxis& axis, int64_t in_extent, int64_t out_extent,
                                  int64_t out_first) {
  const int64_t taps = std::min<int64_t>(axis.taps, in_extent);
  const auto start = [&](int64_t out) {
    return std::clamp<int64_t>(axis.ReachOf(out).first, 0, in_extent - taps);
  };
  const auto [least, most] = std::minmax({start(out_first), start(out_first + out_extent - 1)});
  return {least, most - least + taps};
}

}  // namespace

void ResizeTable::Build(const ResizeAxis& axis, int64_t in_extent, int64_t out_extent,
                        int64_t out_first) {
  taps = static_cast<int>(std::min<int64_t>(axis.taps, in_extent));
  pairs = (taps + 1) / 2;
  first.resize(out_extent);
  weights.assign(out_extent * taps, 0);
  fixed.assign(out_extent * pairs * 2, 0);
  for (int64_t i = 0; i < out_extent; ++i) {
    const ResizeAxis::Reach reach = axis.ReachOf(out_first + i);
    first[i] = static_cast<int32_t>(std::clamp<int64_t>(reach.first, 0, in_extent - taps));
    float* own = &weights[i * taps];
    float total = 0;
    for (int tap = 0; tap < axis.taps; ++tap) {
      const float weight = axis.Weight(reach, tap);
      own[ClampIndex(reach.first + tap, in_extent) - first[i]] += weight;
      total += weight;
    }
    // Rounding the running sum, not each weight, keeps flat areas exactly as they are.
    constexpr int kOne = 1 << kFractionBits;
    float running = 0;
    int given = 0;
    for (int tap = 0; tap < taps; ++tap) {
      running += own[tap] /= total;
      const int due = tap + 1 == taps ? kOne : static_cast<int>(std::lrint(running * kOne));
      fixed[i * pairs * 2 + tap] = static_cast<int16_t>(due - given);
      given = due;
    }
  }
  std::tie(begin, end) = Reach(axis, in_extent, out_extent, out_first);
  end += begin;
}

std::optional<Window> ResizeJob::WindowRead() const {
  const Window window = OutputWindow(*this);
  const auto [top, height] = Reach(y, in.height, window.height, window.y);
  const auto [left, width] = Reach(x, in.width, window.width, window.x);
  return Window{left, top, width, height};
}

void ResizeJob::RunOnCpu() const {
  thread_local ResizeTable rows;
  thread_local ResizeTable columns;
  const Window window = OutputWindow(*this);
  rows.Build(y, in.height, window.height, window.y);
  columns.Build(x, in.width, window.width, window.x);
  switch (in_type) {
    case DType::kUint8:
      return ResizePlanes<uint8_t>(*this, rows, columns);
    case DType::kUint16:
      return ResizePlanes<uint16_t>(*this, rows, columns);
    case DType::kInt16:
      return ResizePlanes<int16_t>(*this, rows, columns);
    default:
      return ResizePlanes<float>(*this, rows, columns);
  }
}

}  // namespace feedline::engine
