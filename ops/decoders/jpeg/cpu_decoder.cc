#include "ops/decoders/jpeg/cpu_decoder.h"

#include <algorithm>

#include "core/tensor/buffer.h"
#include "ops/decoders/jpeg/lanes.h"
#include "ops/framework/cancellation.h"

namespace feedline::engine::jpeg {
namespace {

// Lanes fall idle at the end of each strip, so a strip should have many runs.
constexpr int kStripBytes = 128 << 10;

class Strips {
 public:
  Strips(const Frame& frame, const Window& mcus, RowSink& sink)
      : frame_(frame),
        sink_(sink),
        left_(static_cast<int>(mcus.x) * 8 * frame.luma_x),
        top_(static_cast<int>(mcus.y) * 8 * frame.luma_y),
        next_row_(static_cast<int>(sink.window().y)) {
    const int64_t rows = std::max<int64_t>(kStripBytes / (64 * mcus.width * frame.McuBlocks()), 1);
    // Keep one more row of MCUs, since the last row of pixels needs the next strip's chroma.
    planes_.mcu_rows = static_cast<int>(std::min(rows, mcus.height)) + 1;
    int64_t starts[4] = {Planes::kMargin};
    for (int c = 0; c < frame.components; ++c) {
      planes_.pitch[c] = 8 * mcus.width * frame.BlocksAcross(c) + Planes::kMargin;
      starts[c + 1] = starts[c] + planes_.pitch[c] * 8 * frame.BlocksDown(c) * planes_.mcu_rows;
    }
    const int64_t row_bytes = planes_.pitch[0] + Planes::kMargin;
    memory_ = std::make_unique_for_overwrite<uint8_t[]>(starts[frame.components] + 5 * row_bytes);
    for (int c = 0; c < frame.components; ++c) planes_.data[c] = &memory_[starts[c]];
    upsampled_[0] = &memory_[starts[frame.components]];
    upsampled_[1] = upsampled_[0] + row_bytes;
    rgb_ = upsampled_[1] + row_bytes;
  }

  const Planes& planes() const { return planes_; }
  int rows() const { return planes_.mcu_rows - 1; }

  // Writes the rows of pixels that are complete once `decoded` rows of MCUs have been decoded.
  void Write(int decoded) {
    const Window& window = sink_.window();
    int end = top_ + 8 * frame_.luma_y * decoded;
    if (end < frame_.height) end -= frame_.luma_y - 1;
    for (; next_row_ < std::min<int64_t>(end, window.y + window.height); ++next_row_) {
      const uint8_t* luma = planes_.Row(frame_, 0, next_row_ - top_) + window.x - left_;
      if (frame_.components == 1) {
        sink_.Put(next_row_, luma, window.x);
        continue;
      }
      uint8_t* const direct = sink_.PlaceOf(next_row_);
      RowToRgb(luma, Chroma(1), Chroma(2), static_cast<int>(window.width),
               direct != nullptr ? direct : rgb_);
      if (direct == nullptr) sink_.Put(next_row_, rgb_, window.x);
    }
  }

 private:
  // Returns one component's chroma for the window's next row.
  const uint8_t* Chroma(int component) const {
    const auto x = static_cast<int>(sink_.window().x) - left_;
    const auto row = [&](int y) {
      uint8_t* const samples = planes_.Row(frame_, component, y - top_ / frame_.luma_y);
      if (frame_.luma_x == 1) return samples + x;
      // The image's edges repeat.
      const int last = frame_.ChromaWidth() - 1 - left_ / 2;
      if (left_ == 0) samples[-1] = samples[0];
      if (last < planes_.pitch[component] - Planes::kMargin) samples[last + 1] = samples[last];
      return samples + x / 2;
    };
    const int y = next_row_ / frame_.luma_y;
    if (frame_.luma_x * frame_.luma_y == 1) return row(y);
    const bool is_lower = next_row_ % 2 == 1;
    const int beside =
        frame_.luma_y == 1 ? y : std::clamp(is_lower ? y + 1 : y - 1, 0, frame_.ChromaHeight() - 1);
    UpsampleRow(frame_, row(y), row(beside), is_lower,
                static_cast<int>(sink_.window().width) / frame_.luma_x + 1,
                upsampled_[component - 1]);
    return upsampled_[component - 1] + x % frame_.luma_x;
  }

  const Frame& frame_;
  RowSink& sink_;
  const int left_;  // This and `top_` give the corner of the planes, in pixels.
  const int top_;
  int next_row_;
  Planes planes_{};
  std::unique_ptr<uint8_t[]> memory_;
  uint8_t* upsampled_[2];
  uint8_t* rgb_;
};

}  // namespace

void DecodeOnCpu(const Frame& frame, const Scan& scan, RowSink& sink) {
  Lanes lanes(frame);
  Strips strips(frame, scan.mcus, sink);
  for (std::span<const Run> runs = scan.runs; !runs.empty() && !IsCancelled();) {
    const int end = runs.front().y + strips.rows();
    const size_t count = std::ranges::lower_bound(runs, end, {}, &Run::y) - runs.begin();
    lanes.Decode(scan.data.bytes.get(), runs.first(count), strips.planes());
    strips.Write(end);
    runs = runs.subspan(count);
  }
}

}  // namespace feedline::engine::jpeg
