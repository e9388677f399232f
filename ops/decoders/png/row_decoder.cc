#include "ops/decoders/png/row_decoder.h"

#include <utility>
#include <vector>

#include "ops/decoders/pixels.h"
#include "ops/decoders/png/image_data.h"
#include "ops/decoders/png/unfilter.h"

namespace feedline::engine::png {
namespace {

// Returns the size of a buffer for one row, with the number of its filter and the kernels' margin.
int64_t RowPitch(const StoredRows& rows) { return 1 + rows.Bytes(rows.width) + kRowMargin; }

// Returns the length of the buffer that AsLevels needs.
int64_t LevelsLength(const StoredRows& rows) {
  return rows.bits == 8 ? 0 : rows.width * rows.channels;
}

// Returns the first `pixels` pixels of a restored row in the form that a RowSink takes.
const uint8_t* AsLevels(const StoredRows& rows, const uint8_t* row, int64_t pixels,
                        uint16_t* buffer) {
  if (rows.bits == 8) return row;
  auto* const bytes = reinterpret_cast<uint8_t*>(buffer);
  const int64_t count = pixels * rows.channels;
  if (rows.bits < 8) {
    UnpackBits(row, rows.bits, count, bytes);
  } else {
    for (int64_t i = 0; i < count; ++i) buffer[i] = row[2 * i] << 8 | row[2 * i + 1];
  }
  return bytes;
}

}  // namespace

size_t ScratchBytes(const StoredRows& rows) {
  return ImageData::ScratchBytes() + 3 * RowPitch(rows) + LevelsLength(rows) * sizeof(uint16_t);
}

bool TryToDecode(const StoredRows& rows, std::span<const uint8_t> chunks, RowSink& sink) {
  const int64_t pitch = RowPitch(rows);
  std::vector<uint8_t> buffers(3 * pitch);
  std::vector<uint16_t> levels(LevelsLength(rows));
  const std::span<uint8_t> stored(buffers.data(), 1 + rows.Bytes(rows.width));
  uint8_t* above = &buffers[pitch];
  uint8_t* restored = &buffers[2 * pitch];

  const int64_t right = sink.window().x + sink.window().width;
  const int64_t bottom = sink.window().y + sink.window().height;
  ImageData data(chunks, rows.height * stored.size());
  for (int64_t y = 0; y < rows.height; ++y) {
    if (!data.Read(stored) || stored[0] > static_cast<uint8_t>(RowFilter::kPaeth)) return false;
    if (y >= bottom) continue;
    Unfilter(static_cast<RowFilter>(stored[0]), &stored[1], above, rows.Bytes(right), rows.Bytes(1),
             restored);
    if (sink.Wants(y)) sink.Put(y, AsLevels(rows, restored, right, levels.data()));
    std::swap(above, restored);
  }
  return data.Finish();
}

}  // namespace feedline::engine::png
