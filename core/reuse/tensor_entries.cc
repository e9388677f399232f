#include "core/reuse/tensor_entries.h"

#include <cstring>

#include "core/reuse/sample_cache.h"

namespace feedline::engine {
namespace {

absl::Status Damage() { return absl::DataLossError("the cache's entry is damaged"); }

// The output of an operator with a whole image, and the part of that image which must go into it.
struct Crop {
  static absl::StatusOr<Crop> Allocate(const WholeImage& image, const Shape& whole, DType dtype,
                                       CpuSample& sample) {
    const absl::StatusOr<Window> window = image.WindowOf(sample, whole);
    // The operator itself will give the error, which must not be taken for damage.
    if (!window.ok()) return absl::AbortedError("no window");
    const Shape shape = {window->height, window->width, whole[2]};
    const Window part = sample.Wanted(shape).value_or(Window{0, 0, shape[1], shape[0]});
    const auto pixel = static_cast<int64_t>(whole[2] * SizeOf(dtype));
    FEEDLINE_ASSIGN(std::byte* const out, sample.Allocate(0, shape));
    return Crop{.from = ((window->y + part.y) * whole[1] + window->x + part.x) * pixel,
                .from_stride = whole[1] * pixel,
                .to = out + (part.y * shape[1] + part.x) * pixel,
                .to_stride = shape[1] * pixel,
                .rows = part.height,
                .row_bytes = part.width * pixel};
  }

  // Returns the distance from the part's first byte in the image to its end.
  size_t Extent() const { return (rows - 1) * from_stride + row_bytes; }
  void CopyFrom(const std::byte* first) const {
    for (int64_t row = 0; row < rows; ++row)
      std::memcpy(to + row * to_stride, first + row * from_stride, row_bytes);
  }

  int64_t from;  // This is the offset of the part's first byte in the image.
  int64_t from_stride;
  std::byte* to;
  int64_t to_stride;
  int64_t rows;
  int64_t row_bytes;
};

}  // namespace

absl::Status ReadOutput(PackEntry& entry, const TensorSpec& spec, int output, CpuSample& sample) {
  const std::optional<Shape> shape = SampleCache::ReadShape(entry, spec.dtype);
  if (!shape) return Damage();
  size_t begin = 0;
  size_t end = entry.size();
  if (output == 0 && spec.layout == "HWC" && end > 0) {
    if (const std::optional<Window> wanted = sample.Wanted(*shape)) {
      const size_t stride = end / (*shape)[0];
      begin = wanted->y * stride;
      end = (wanted->y + wanted->height) * stride;
    }
  }
  FEEDLINE_ASSIGN(std::byte* const out, sample.Allocate(output, *shape));
  return entry.Read(begin, {out + begin, end - begin}) ? absl::OkStatus() : Damage();
}

absl::Status ReadWindow(PackEntry& entry, const WholeImage& image, DType dtype, CpuSample& sample) {
  const std::optional<Shape> whole = SampleCache::ReadShape(entry, dtype);
  if (!whole || whole->size() != 3) return Damage();
  FEEDLINE_ASSIGN(const Crop crop, Crop::Allocate(image, *whole, dtype, sample));
  std::byte* rows = crop.to;
  if (crop.from_stride != crop.to_stride) {
    FEEDLINE_ASSIGN(rows, sample.Scratch(crop.Extent()));
  }
  if (!entry.Read(crop.from, {rows, crop.Extent()})) return Damage();
  if (rows != crop.to) crop.CopyFrom(rows);
  return absl::OkStatus();
}

absl::Status CopyWindow(const TensorView& whole, const WholeImage& image, CpuSample& sample) {
  FEEDLINE_ASSIGN(const Crop crop, Crop::Allocate(image, whole.shape, whole.dtype, sample));
  crop.CopyFrom(whole.data + crop.from);
  return absl::OkStatus();
}

}  // namespace feedline::engine
