// Tensors as entries of the sample cache. An entry's label is the tensor's shape.
#pragma once

#include <optional>
#include <string>

#include "core/cache/disk_cache.h"
#include "core/graph/verified_graph.h"
#include "core/schema/whole_image.h"

namespace feedline::engine {

// Returns the key of what follows from a file by a recipe. See Lineage.
CacheKey EntryKey(const std::string& user, const ContentHash& file, const Digest& recipe);
// Returns the size of the largest tensor that is kept, which is in memory as a whole when it is
// made.
size_t MaxEntryBytes(const DiskCache& disk, size_t memory_limit);

void WriteTensor(PackStore::Lease& lease, const CacheKey& key, const TensorView& view);
// Returns nothing if the entry is damaged.
std::optional<Shape> ReadShape(PackEntry& entry, DType dtype);

// A window of an image in the layout HWC, and the place where its pixels must go.
class ImagePart {
 public:
  // The rows at `to` lie `to_width` pixels apart.
  ImagePart(const Shape& whole, DType dtype, const Window& part, std::byte* to, int64_t to_width);

  void CopyFrom(const std::byte* whole) const { CopyRows(whole + offset_); }
  // Reads only the window's rows, through ScratchBytes() at `scratch`. Returns false if those are
  // damaged.
  bool ReadFrom(const PackEntry& entry, std::byte* scratch) const;
  size_t ScratchBytes() const { return from_stride_ == to_stride_ ? 0 : Extent(); }

 private:
  size_t Extent() const { return (rows_ - 1) * from_stride_ + row_bytes_; }
  void CopyRows(const std::byte* first) const;

  const size_t pixel_bytes_;
  const size_t offset_;  // This is where the window starts in the image.
  const size_t from_stride_;
  std::byte* const to_;
  const size_t to_stride_;
  const size_t rows_;
  const size_t row_bytes_;
};

// The rest gives an operator its output, as far as its consumer wants it. `sample` must be the
// sample as that operator sees it. The first two return kDataLoss if the entry is damaged.
absl::Status ReadOutput(PackEntry& entry, const TensorSpec& spec, int output, CpuSample& sample);
absl::Status ReadWindow(PackEntry& entry, const WholeImage& image, DType dtype, CpuSample& sample);
absl::Status CopyWindow(const TensorView& whole, const WholeImage& image, CpuSample& sample);

}  // namespace feedline::engine
