// What the mixed decoder knows about a baseline JPEG after one pass over it: its header, whether
// its data is sound, and where in the file each segment lies. With a map, a window can be sent to
// the GPU without looking at the rest of the file.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/decoders/image_reader.h"
#include "ops/decoders/jpeg/jobs.h"

namespace feedline::engine::jpeg {

struct FileMap {
  enum class Verdict : uint8_t {
    kDamaged,     // The data is damaged, and only libjpeg can tell what the result is.
    kSpareBytes,  // All blocks are sound, but other bytes lie between them.
    kClean,
  };

  // Both of a segment's lengths reach to the start of the next segment.
  struct Segment {
    uint16_t bits;        // This is the length of the coded data.
    uint16_t file_bytes;  // This length includes stuffed zeros and restart markers.
    int16_t dc[3];  // These are the DC values of each component's last block before the segment.
  };

  // Reads all of the file that `reader` has opened. The result is null if the file is no baseline
  // JPEG, and an error only if `budget` has no room for a copy of it. Without
  // `for_kernels`, the map has no segments and no tables.
  static absl::StatusOr<std::unique_ptr<FileMap>> Survey(ImageReader& reader,
                                                         std::span<const uint8_t> file,
                                                         bool for_kernels, MemoryBudget& budget);

  void Archive(auto& archive) {
    archive(header, geometry, orientation, verdict, table_layout, data_start, segments, tables);
  }

  size_t MemoryBytes() const {
    return sizeof(*this) + segments.size() * sizeof(Segment) + tables.size();
  }

  ImageHeader header;
  Geometry geometry;
  int orientation;  // This is the EXIF orientation.
  Verdict verdict;
  TableLayout table_layout;
  uint32_t data_start;            // The coded data starts at this offset in the file.
  std::vector<Segment> segments;  // This is empty if the kernels cannot decode the file.
  std::vector<uint8_t> tables;
};

// The parts of a file that one window needs.
class Excerpt {
 public:
  // `map` must have segments. The next call reuses the excerpt's memory.
  void Select(const FileMap& map, const Window& window);
  // Writes the parts to `to` without stuffed zeros and markers. That takes bytes() at most. `file`
  // must be as long as the one that was mapped.
  void Gather(std::span<const uint8_t> file, uint8_t* to) const;

  const Window& mcus() const { return mcus_; }
  // The runs' starts count from the place where Gather writes.
  std::span<const Run> runs() const { return runs_; }
  size_t bytes() const { return parts_.back().to + (parts_.back().end - parts_.back().begin); }

 private:
  // A part consists of consecutive segments.
  struct Part {
    size_t begin;  // `begin` and `end` are offsets in the file.
    size_t end;
    size_t to;
  };

  Window mcus_;
  std::vector<Run> runs_;
  std::vector<Part> parts_;
};

// Copies coded data without stuffed zeros and markers. It may read the byte after `from`, and
// write as many bytes as `from` has.
void CopyUnstuffed(std::span<const uint8_t> from, uint8_t* to);

}  // namespace feedline::engine::jpeg
