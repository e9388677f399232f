// What all formats' decoders share: from the file's rows to the window, colours, type and
// orientation that were asked for.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ops/decoders/image_header.h"
#include "ops/decoders/orientation.h"
#include "ops/decoders/value_check.h"

namespace feedline::engine {

// A row holds the values as the file has them, interleaved. Each is a byte, or in a deep image a
// uint16_t, and is at most the header's max_level. Values that are not levels are doubles.
class RowSink {
 public:
  // Each entry starts with the channels of the header's format.
  using Palette = std::span<std::array<uint8_t, 4>>;

  RowSink(const ImageHeader& header, const DecodeOptions& options, std::byte* out)
      : RowSink(header, options, out, {0, 0, options.window.width, options.window.height}) {}
  // Returns a sink for only the part that is wanted.
  RowSink Wanted() const {
    return options_.wanted ? RowSink(header_, options_, out_, *options_.wanted) : *this;
  }

  // Returns the window in the image as it is stored.
  const Window& window() const { return window_; }
  // Whether the values are checked. Then Put needs every row, and the whole of it.
  bool checks_values() const { return check_.has_value(); }
  bool Wants(int64_t y) const { return checks_values() || IsInWindow(y); }
  // Returns the size of a pixel in the rows that Put takes. With a palette, a pixel is an index.
  int64_t pixel_bytes() const { return pixel_bytes_; }
  // Returns a bound on the memory in which Put converts a row.
  size_t ScratchBytes() const;
  // Returns the palette for the decoder to fill in. It has at least 256 entries, which start as
  // opaque black.
  Palette palette() { return palette_; }

  // Takes row `y` of the image, which starts at column `first_x`, unless it is not wanted.
  void Put(int64_t y, const uint8_t* row, int64_t first_x = 0);
  // Returns where the decoder may write the window's part of row `y` in place of calling Put.
  // Returns null if the row has to be converted.
  uint8_t* PlaceOf(int64_t y) const;
  // Call this once all rows are put. It fails if the output would lose what their values hold.
  absl::Status Verdict() const { return check_ ? check_->Verdict() : absl::OkStatus(); }

 private:
  RowSink(const ImageHeader& header, const DecodeOptions& options, std::byte* out,
          const Window& part);

  bool IsInWindow(int64_t y) const { return y >= window_.y && y < window_.y + window_.height; }
  void ChooseLevels();
  template <typename T>
  void PutLevels(int64_t y, const T* levels);
  template <typename T>
  const uint8_t* LookUp(const T* indices);
  template <typename To, typename From>
  const To* MapLevels(const From* levels);
  template <typename T>
  void Write(int64_t y, const T* pixels);
  template <typename From, typename To>
  void Scatter(int64_t y, const From* pixels);

  const ImageHeader& header_;
  const DecodeOptions& options_;
  std::byte* const out_;
  const bool keeps_indices_;
  const int channels_;  // This counts the channels of the output.
  const int64_t pixel_bytes_;
  const Window window_;
  // These three count pixels of the output. They give the place of the window's first pixel, and
  // the steps along its rows and columns.
  int64_t origin_ = 0;
  int64_t step_x_ = 1;
  int64_t step_y_ = 0;

  std::optional<ValueCheck> check_;
  std::vector<std::array<uint8_t, 4>> palette_;
  // This holds what each stored level becomes before colours are converted. It is empty if levels
  // stay as they are.
  std::vector<uint16_t> levels_;
  bool maps_to_bytes_ = true;  // If this is false, `levels_` has 16-bit values.
  // These hold one row each, of any type.
  std::vector<double> mapped_;
  std::vector<double> converted_;
};

}  // namespace feedline::engine
