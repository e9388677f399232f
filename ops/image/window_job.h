// Copies a window of an image, and on the way may flip, pad, transpose, convert and normalise it.
#pragma once

#include <optional>

#include "core/tensor/dtype.h"
#include "ops/image/geometry.h"
#include "ops/tensor/fill.h"

namespace feedline::engine {

// A job of a KernelOperator. An item is a pixel of the output.
struct WindowJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return out.Pixels(); }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const int64_t out_y = item / out.width;
    const int64_t out_x = item - out_y * out.width;
    const int64_t in_y = SourceRow(out_y);
    const int64_t in_x = SourceColumn(out_x);
    const bool inside = in.Contains({in_x, in_y, 1, 1});
    for (int64_t c = 0; c < out.channels; ++c) {
      const int64_t from = in.Index(in_y, in_x, c);
      const int64_t to = out.Index(out_y, out_x, c);
      if (!inside || c >= in.channels) {
        StoreFrom(fill[c], output, out_type, to);
      } else if (normalize) {
        StoreFrom((LoadAs<float>(input, in_type, from) - mean[c]) * scale[c] + shift, output,
                  out_type, to);
      } else {
        ConvertElement(input, in_type, from, output, out_type, to);
      }
    }
  }

  void RunOnCpu() const;
  std::optional<Window> WindowRead() const {
    const Window window{x, y, out.width, out.height};
    return Items() > 0 && in.Contains(window) ? std::optional(window) : std::nullopt;
  }

  FEEDLINE_HOST_DEVICE int64_t SourceRow(int64_t out_y) const {
    return y + (flip_y ? out.height - 1 - out_y : out_y);
  }

  FEEDLINE_HOST_DEVICE int64_t SourceColumn(int64_t out_x) const {
    return x + (flip_x ? out.width - 1 - out_x : out_x);
  }
  // The part of the output that is not padding.
  Window Inner() const;

  const void* input;
  void* output;
  DType in_type;
  DType out_type;
  ImageGeometry in;
  ImageGeometry out;  // The window's size. Channels that the input lacks are filled.
  int64_t x;          // The window's corner.
  int64_t y;
  bool flip_x;
  bool flip_y;
  PerChannel fill;

  bool normalize;
  PerChannel mean;
  PerChannel scale;
  float shift;
};

// The vectorised case: interleaved uint8 RGB to normalised float32 or float16, with the same bytes
// as Compute gives, but no padding. Returns false, having done nothing, for any other job.
bool NormalizeRgb(const WindowJob& job);

}  // namespace feedline::engine
