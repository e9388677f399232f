#include "client/cli/preview/preview.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "client/cli/preview/elements.h"
#include "common/text.h"

namespace feedline::cli {
namespace {

constexpr size_t kMaxSamples = 64;
constexpr int64_t kLargestCell = 256;

// A sample shrunk to fit a cell, as RGB.
struct Thumbnail {
  int64_t height;
  int64_t width;
  std::vector<float> values;
};

// Returns an empty string unless the samples are images. Without a layout, their shape decides.
std::string ImageLayout(const TensorList& list) {
  const std::string& layout = list.layout();
  if (!layout.empty() || list.size() == 0 || list.shape(0).size() != 3)
    return layout == "HWC" || layout == "CHW" || layout == "HW" ? layout : "";
  const auto are_channels = [](int64_t extent) {
    return extent == 1 || extent == 3 || extent == 4;
  };
  return are_channels(list.shape(0)[2]) ? "HWC" : are_channels(list.shape(0)[0]) ? "CHW" : "";
}

Thumbnail Shrink(const TensorList& list, size_t sample) {
  const Shape& shape = list.shape(sample);
  const bool planar = ImageLayout(list) == "CHW";
  const int64_t height = shape[planar ? 1 : 0];
  const int64_t width = shape[planar ? 2 : 1];
  const int64_t channels = shape.size() == 2 ? 1 : shape[planar ? 0 : 2];
  if (height == 0 || width == 0 || channels == 0) return {0, 0};

  const int64_t step = (std::max(height, width) + kLargestCell - 1) / kLargestCell;
  Thumbnail thumbnail{(height + step - 1) / step, (width + step - 1) / step};
  for (int64_t y = 0; y < height; y += step) {
    for (int64_t x = 0; x < width; x += step) {
      for (int64_t shown = 0; shown < 3; ++shown) {
        const int64_t c = channels < 3 ? 0 : shown;
        const int64_t at = planar ? (c * height + y) * width + x : (y * width + x) * channels + c;
        const float value =
            VisitElement(list, sample, at, [](auto number) { return static_cast<float>(number); });
        thumbnail.values.push_back(std::isfinite(value) ? value : 0);
      }
    }
  }
  return thumbnail;
}

void Stretch(std::vector<Thumbnail>& thumbnails) {
  for (size_t c = 0; c < 3; ++c) {
    const auto each = [&](auto visit) {
      for (Thumbnail& thumbnail : thumbnails) {
        for (size_t i = c; i < thumbnail.values.size(); i += 3) visit(thumbnail.values[i]);
      }
    };
    double low = std::numeric_limits<double>::max();
    double high = -low;
    each([&](double value) {
      low = std::min(low, value);
      high = std::max(high, value);
    });
    each([&](float& value) {
      value = high > low ? static_cast<float>(255 * (value - low) / (high - low)) : 128;
    });
  }
}

}  // namespace

std::vector<Cell> PreviewOf(const Batch& batch, const ClassNames& classes) {
  const auto found = std::ranges::find_if(
      batch.outputs, [](const TensorList& list) { return !ImageLayout(list).empty(); });
  if (found == batch.outputs.end()) return {};
  const TensorList list = found->AsCpu();
  std::vector<Thumbnail> thumbnails(std::min(list.size(), kMaxSamples));
  for (size_t i = 0; i < thumbnails.size(); ++i) thumbnails[i] = Shrink(list, i);
  if (list.dtype() != "uint8") Stretch(thumbnails);

  const auto labels = LabelsOf(batch, found - batch.outputs.begin(), thumbnails.size(), classes);
  std::vector<Cell> cells;
  for (size_t i = 0; i < thumbnails.size(); ++i) {
    Cell cell{.height = thumbnails[i].height,
              .width = thumbnails[i].width,
              .labels = labels[i],
              .path = batch.paths.empty() ? "" : Printable(batch.paths.at(i))};
    for (const float value : thumbnails[i].values)
      cell.pixels.push_back(static_cast<uint8_t>(std::lround(value)));
    cells.push_back(std::move(cell));
  }
  return cells;
}

}  // namespace feedline::cli
