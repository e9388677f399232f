#include "core/reuse/tensor_entries.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>

namespace feedline::engine {
namespace {

absl::Status Damage() { return absl::DataLossError("the cache's entry is damaged"); }

// Allocates the operator's output, and returns the part of the image that must go into it.
absl::StatusOr<ImagePart> AllocateWindow(const WholeImage& image, const Shape& whole, DType dtype,
                                         CpuSample& sample) {
  const absl::StatusOr<Window> window = image.WindowOf(sample, whole);
  // The operator itself will give the error, which must not be taken for damage.
  if (!window.ok()) return absl::AbortedError("no window");
  const Shape shape = {window->height, window->width, whole[2]};
  const Window wanted = sample.Wanted(shape).value_or(Window{0, 0, shape[1], shape[0]});
  FEEDLINE_ASSIGN(std::byte* const out, sample.Allocate(0, shape));
  return ImagePart(whole, dtype,
                   {window->x + wanted.x, window->y + wanted.y, wanted.width, wanted.height},
                   out + (wanted.y * shape[1] + wanted.x) * whole[2] * SizeOf(dtype), shape[1]);
}

}  // namespace

CacheKey EntryKey(const std::string& user, const ContentHash& file, const Digest& recipe) {
  const std::array facts = {file, recipe};
  const XXH128_hash_t hash =
      XXH3_128bits_withSeed(facts.data(), sizeof(facts), XXH3_64bits(user.data(), user.size()));
  return {hash.low64, hash.high64};
}

size_t MaxEntryBytes(const DiskCache& disk, size_t memory_limit) {
  return std::min({memory_limit / 16, disk.samples()->limit() / 4, size_t{256} << 20});
}

void WriteTensor(PackStore::Lease& lease, const CacheKey& key, const TensorView& view) {
  lease.Put(key, std::as_bytes(std::span(view.shape)), {view.data, view.ByteSize()});
}

std::optional<Shape> ReadShape(PackEntry& entry, DType dtype) {
  const std::optional<std::span<const std::byte>> label = entry.ReadLabel();
  if (!label) return std::nullopt;
  Shape shape(label->size() / sizeof(int64_t));
  std::memcpy(shape.data(), label->data(), shape.size() * sizeof(int64_t));
  if (CheckedByteSize(shape, dtype).value_or(SIZE_MAX) != entry.size()) return std::nullopt;
  return shape;
}

ImagePart::ImagePart(const Shape& whole, DType dtype, const Window& part, std::byte* to,
                     int64_t to_width)
    : pixel_bytes_(whole[2] * SizeOf(dtype)),
      offset_((part.y * whole[1] + part.x) * pixel_bytes_),
      from_stride_(whole[1] * pixel_bytes_),
      to_(to),
      to_stride_(to_width * pixel_bytes_),
      rows_(part.height),
      row_bytes_(part.width * pixel_bytes_) {}

void ImagePart::CopyRows(const std::byte* first) const {
  for (size_t row = 0; row < rows_; ++row)
    std::memcpy(to_ + row * to_stride_, first + row * from_stride_, row_bytes_);
}

bool ImagePart::ReadFrom(const PackEntry& entry, std::byte* scratch) const {
  if (ScratchBytes() == 0) return entry.Read(offset_, {to_, Extent()});
  if (!entry.Read(offset_, {scratch, Extent()})) return false;
  CopyRows(scratch);
  return true;
}

absl::Status ReadOutput(PackEntry& entry, const TensorSpec& spec, int output, CpuSample& sample) {
  const std::optional<Shape> shape = ReadShape(entry, spec.dtype);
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
  const std::optional<Shape> whole = ReadShape(entry, dtype);
  if (!whole || whole->size() != 3) return Damage();
  FEEDLINE_ASSIGN(const ImagePart part, AllocateWindow(image, *whole, dtype, sample));
  FEEDLINE_ASSIGN(std::byte* const scratch, sample.Scratch(part.ScratchBytes()));
  return part.ReadFrom(entry, scratch) ? absl::OkStatus() : Damage();
}

absl::Status CopyWindow(const TensorView& whole, const WholeImage& image, CpuSample& sample) {
  FEEDLINE_ASSIGN(const ImagePart part, AllocateWindow(image, whole.shape, whole.dtype, sample));
  part.CopyFrom(whole.data);
  return absl::OkStatus();
}

}  // namespace feedline::engine
