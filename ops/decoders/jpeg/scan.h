// A baseline JPEG's coded data, made ready to be entered anywhere.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/tensor/buffer.h"
#include "ops/decoders/jpeg/frame.h"
#include "ops/decoders/jpeg/seek_index.h"

namespace feedline::engine::jpeg {

// Offsets in bits have 32 bits.
inline constexpr size_t kLargestScan = size_t{1} << 28;

// Without the zero that follows each 0xFF, and without restart markers.
struct CodedData {
  std::unique_ptr<uint8_t[]> bytes;  // kMostSegmentBytes of zeros follow them.
  // Where each restart interval starts, and then where the last one ends.
  std::vector<uint32_t> starts;
};

// What it takes to decode one window.
struct Scan {
  // `coded` is `file` from the end of its headers on. None if the data is unusual or damaged, or
  // `budget` has no room for a copy of it. Whether that is so may depend on `index` only where
  // libjpeg decodes the window without a complaint. The scan covers `wanted`, which is a part of
  // the window.
  static std::optional<Scan> Open(const Frame& frame, std::span<const uint8_t> file,
                                  std::span<const uint8_t> coded, const Window& window,
                                  const Window& wanted, SeekIndex& index, MemoryBudget& budget);

  MemoryBudget::Charge charge;
  CodedData data;
  Window mcus;
  std::vector<Run> runs;  // Row by row.
};

// Goes through `count` MCUs from the first on, or a few more, and returns their segments' entries.
// Returns none if a code is invalid, a block is too long, or an interval's data runs out.
std::vector<Entry> FindEntries(const Frame& frame, const CodedData& data, int count);

}  // namespace feedline::engine::jpeg
