#include "ops/image/resize/resize_job.h"

#include <algorithm>

#include "ops/framework/work.h"
#include "ops/image/resize/resample_job.h"
#include "ops/image/resize/resize_axis_job.h"
#include "ops/image/resize/resize_table.h"

namespace feedline::engine {
namespace {

template <typename In, typename Out>
void ResizeInFloat(const In* input, int64_t in_width, int64_t channels, const ResizeTable& rows,
                   const ResizeTable& columns, Out* corner, int64_t out_width, void* scratch) {
  const std::span line(static_cast<float*>(scratch), (columns.end - columns.begin) * channels);
  CancellationCheck cancellation;
  for (size_t y = 0; y < rows.first.size(); ++y) {
    Out* output = corner + y * out_width * channels;
    std::ranges::fill(line, 0.0F);
    for (int tap = 0; tap < rows.taps; ++tap) {
      if (cancellation.ShouldStop(std::ssize(line))) return;
      const float weight = rows.weights[y * rows.taps + tap];
      if (weight == 0) continue;  // Zero times infinity would not be zero.
      const In* from = input + ((rows.first[y] + tap) * in_width + columns.begin) * channels;
      float* const to = line.data();
      for (size_t i = 0, n = line.size(); i < n; ++i) to[i] += weight * static_cast<float>(from[i]);
    }
    for (size_t x = 0; x < columns.first.size(); ++x) {
      if (cancellation.ShouldStop(channels * columns.taps)) return;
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
void ResizePlanes(const ResizeJob& job, const ResizeTable& rows, const ResizeTable& columns,
                  void* scratch) {
  const int64_t channels = job.in.planar ? 1 : job.in.channels;
  // However frames and planes are nested, they follow each other in the same order on both sides.
  for (int64_t plane = 0; plane < job.in.frames * job.in.channels / channels; ++plane) {
    if (IsCancelled()) return;  // This also guards against unfinished tables.
    const In* input = static_cast<const In*>(job.input) + plane * job.in.Pixels() * channels;
    const int64_t offset =
        (plane * job.out.Pixels() + job.wanted.y * job.out.width + job.wanted.x) * channels;
    if (job.out_type == DType::kFloat32) {
      ResizeInFloat(input, job.in.width, channels, rows, columns,
                    static_cast<float*>(job.output) + offset, job.out.width, scratch);
      continue;
    }
    In* output = static_cast<In*>(job.output) + offset;
    if constexpr (std::is_same_v<In, uint8_t>) {
      if (job.IsFixedPoint()) {
        ResizeBytes(input, job.in.width, channels, rows, columns, output, job.out.width, scratch);
        continue;
      }
    }
    ResizeInFloat(input, job.in.width, channels, rows, columns, output, job.out.width, scratch);
  }
}

Window OutputWindow(const ResizeJob& job) {
  return job.wanted.width > 0 ? job.wanted : Window{0, 0, job.out.width, job.out.height};
}

ResizeTableJob RowsOf(const ResizeJob& job) {
  const Window window = OutputWindow(job);
  return ResizeTableJob::For(job.y, job.in.height, window.height, window.y);
}

ResizeTableJob ColumnsOf(const ResizeJob& job) {
  const Window window = OutputWindow(job);
  return ResizeTableJob::For(job.x, job.in.width, window.width, window.x);
}

// Resizes on the GPU through an intermediate image. This works for any type and any number of
// channels.
absl::Status ResizeInTwoPasses(const ResizeJob& job, Work& work) {
  const bool is_fixed_point = job.IsFixedPoint();
  const int64_t channels = job.in.planar ? 1 : job.in.channels;
  ResizeAxisJob down{.input = job.input,
                     .in_type = job.in_type,
                     .out_type = is_fixed_point ? DType::kUint8 : DType::kFloat32,
                     .outer = job.in.frames * job.in.channels / channels,
                     .in_extent = job.in.height,
                     .out_extent = job.out.height,
                     .inner = job.in.width * channels,
                     .axis = job.y,
                     .arithmetic = is_fixed_point ? ResizeAxisJob::Arithmetic::kFixedPointImage
                                                  : ResizeAxisJob::Arithmetic::kImage};
  FEEDLINE_ASSIGN(down.output,
                  work.Scratch({down.outer, down.out_extent, down.inner}, down.out_type));
  const ResizeAxisJob across{
      down.output,  job.output,    down.out_type, job.out_type, down.outer * job.out.height,
      job.in.width, job.out.width, channels,      job.x,        down.arithmetic};
  work.Run(down);
  work.Run(across);
  return absl::OkStatus();
}

}  // namespace

void ResizeAxisJob::RunOnGpu(Work& work) const {
  ResizeTableJob table = ResizeTableJob::For(axis, in_extent, out_extent);
  work.Check(BuildOnGpu(table, work));
  work.Run(ResizePassJob{*this, table});
}

bool ResizeJob::IsFixedPoint() const {
  // Past this, single weights are too small for the fixed-point format.
  constexpr int64_t kMaxTaps = 512;
  return out_type == DType::kUint8 && std::min<int64_t>(y.taps, in.height) <= kMaxTaps &&
         std::min<int64_t>(x.taps, in.width) <= kMaxTaps;
}

std::optional<Window> ResizeJob::WindowRead() const {
  const auto [top, height] = ResizeTable::InputUsed(RowsOf(*this));
  const auto [left, width] = ResizeTable::InputUsed(ColumnsOf(*this));
  return Window{left, top, width, height};
}

void ResizeJob::RunOnGpu(Work& work) const {
  if (!TryToResample(*this, work)) work.Check(ResizeInTwoPasses(*this, work));
}

// The scratch memory holds the two tables, and then the rows that are being filtered.
size_t ResizeJob::CpuScratchBytes() const {
  const ResizeTableJob rows = RowsOf(*this);
  const ResizeTableJob columns = ColumnsOf(*this);
  const int64_t channels = in.planar ? 1 : in.channels;
  const int64_t in_length = ResizeTable::InputUsed(columns).second * channels;
  return ResizeTable::Bytes(rows) + ResizeTable::Bytes(columns) +
         (IsFixedPoint() ? ResizeBytesScratch(ResizeTable::InputUsed(rows).second, in_length,
                                              columns.count * channels)
                         : in_length * sizeof(float));
}

void ResizeJob::RunOnCpu(void* scratch) const {
  auto* rest = static_cast<std::byte*>(scratch);
  const auto build = [&](const ResizeTableJob& job) {
    return ResizeTable(job, std::exchange(rest, rest + ResizeTable::Bytes(job)));
  };
  const ResizeTable rows = build(RowsOf(*this));
  const ResizeTable columns = build(ColumnsOf(*this));
  switch (in_type) {
    case DType::kUint8:
      return ResizePlanes<uint8_t>(*this, rows, columns, rest);
    case DType::kUint16:
      return ResizePlanes<uint16_t>(*this, rows, columns, rest);
    case DType::kInt16:
      return ResizePlanes<int16_t>(*this, rows, columns, rest);
    default:
      return ResizePlanes<float>(*this, rows, columns, rest);
  }
}

}  // namespace feedline::engine
