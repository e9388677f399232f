// A baseline JPEG's coded data, made ready to be entered anywhere.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/tensor/buffer.h"
#include "ops/decoders/image_header.h"
#include "ops/decoders/jpeg/frame.h"
#include "ops/decoders/jpeg/seek_index.h"

namespace feedline::engine::jpeg {

inline constexpr uint8_t kEndOfImage = 0xD9;
// The size of a scan is limited so that an offset in bits fits a 32-bit number.
inline constexpr size_t kLargestScan = size_t{1} << 28;

// Holds coded data without the zero that follows each 0xFF, and without restart markers.
struct CodedData {
  std::unique_ptr<uint8_t[]> bytes;  // kMaxSegmentBytes of zeros follow the data.
  // This holds where each restart interval starts, and then where the last one ends.
  std::vector<uint32_t> starts;
};

// `coded` is a file from the end of its headers on. Returns whether its size suits our decoders.
bool HasUsableSize(const Geometry& geometry, std::span<const uint8_t> coded);

// Returns a bound on the memory that a Scan of the whole image needs, with its making and decoding.
size_t ScanBytes(const Geometry& geometry, std::span<const uint8_t> coded);

// Returns nothing unless the data's markers are all the restart markers, in order, followed by the
// end of the image.
std::optional<CodedData> Unstuff(const Geometry& geometry, std::span<const uint8_t> coded);

// Calls `visit(segment, run)` for the runs that cover `mcus`, row by row, until that returns false.
// The run's start and DC values are left for it to fill in. Returns whether all were visited.
template <typename Visit>
bool ForEachRun(const Geometry& geometry, const Window& mcus, Visit visit) {
  const int period = geometry.Period();
  const int length = geometry.SegmentMcus();
  const int across = geometry.McusAcross();
  const auto width = static_cast<int>(mcus.width);
  for (int y = 0; y < mcus.height; ++y) {
    const auto first = static_cast<int>((mcus.y + y) * across + mcus.x);
    int segment = geometry.SegmentOf(first);
    int place = first % period;
    int skipped = place % length;
    for (int x = 0; x < width; ++segment, skipped = 0) {
      const int wanted = std::min({length - skipped, period - place, width - x});
      const Run run{.skipped = static_cast<uint8_t>(skipped),
                    .wanted = static_cast<uint8_t>(wanted),
                    .x = static_cast<uint16_t>(x),
                    .y = static_cast<uint16_t>(y)};
      if (!visit(segment, run)) return false;
      x += wanted;
      place += wanted;
      if (place == period) place = 0;
    }
  }
  return true;
}

// Holds all that is needed to decode one window.
struct Scan {
  // `coded` is `file` from the end of its headers on. Returns nothing if the data is unusual or
  // damaged, or `budget` has no room for it, or the task is cancelled. Whether that happens may
  // depend on the seek index of `options` only where libjpeg decodes the window without a
  // complaint. The scan covers `wanted`, which is a part of the window.
  static std::optional<Scan> Open(const Frame& frame, std::span<const uint8_t> file,
                                  std::span<const uint8_t> coded, const Window& window,
                                  const Window& wanted, const DecodeOptions& options,
                                  MemoryBudget& budget);

  MemoryBudget::Charge charge;
  CodedData data;
  Window mcus;
  std::vector<Run> runs;  // The runs are listed row by row.
};

struct FoundEntries {
  // This is empty if a code is invalid, a block is too long, or an interval's data runs out.
  std::vector<Entry> entries;
  // Whether whole bytes follow the last block of an interval. libjpeg skips those.
  bool has_spare_bytes = false;
};

// Goes through `count` MCUs from the first on, or a few more, and returns their segments' entries.
// It also returns none if the task is cancelled, so a caller must rule that out before it records
// the file as damaged.
FoundEntries FindEntries(const Frame& frame, const CodedData& data, int count);

}  // namespace feedline::engine::jpeg
