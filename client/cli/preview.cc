#include "client/cli/preview.h"

#include <fp16/fp16.h>
#include <png.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace feedline::cli {
namespace {

constexpr size_t kMaxSamples = 64;
constexpr int64_t kLargestCell = 256;
constexpr int64_t kGap = 4;

// A sample shrunk to fit a cell, as RGB.
struct Thumbnail {
  int64_t height;
  int64_t width;
  std::vector<float> values;
};

bool IsImage(const TensorList& list) {
  return list.layout() == "HWC" || list.layout() == "CHW" || list.layout() == "HW";
}

std::vector<float> ToFloats(const TensorList& list, size_t sample) {
  const auto widen = [](auto values) { return std::vector<float>(values.begin(), values.end()); };
  const std::string& dtype = list.dtype();
  if (dtype == "uint8") return widen(list.at<uint8_t>(sample));
  if (dtype == "int8") return widen(list.at<int8_t>(sample));
  if (dtype == "uint16") return widen(list.at<uint16_t>(sample));
  if (dtype == "int16") return widen(list.at<int16_t>(sample));
  if (dtype == "float32") return widen(list.at<float>(sample));
  if (dtype != "float16" && dtype != "bfloat16")
    throw Error("--preview cannot show images of " + dtype);
  std::vector<float> values;
  for (const uint16_t bits : list.at<uint16_t>(sample)) {
    values.push_back(dtype == "float16" ? fp16_ieee_to_fp32_value(bits)
                                        : fp32_from_bits(uint32_t{bits} << 16));
  }
  return values;
}

Thumbnail Shrink(const TensorList& list, size_t sample) {
  const Shape& shape = list.shape(sample);
  const bool planar = list.layout() == "CHW";
  const int64_t height = shape[planar ? 1 : 0];
  const int64_t width = shape[planar ? 2 : 1];
  const int64_t channels = shape.size() == 2 ? 1 : shape[planar ? 0 : 2];
  const std::vector<float> values = ToFloats(list, sample);
  if (values.empty()) return {0, 0};

  const int64_t step = (std::max(height, width) + kLargestCell - 1) / kLargestCell;
  Thumbnail thumbnail{(height + step - 1) / step, (width + step - 1) / step};
  for (int64_t y = 0; y < height; y += step) {
    for (int64_t x = 0; x < width; x += step) {
      for (int64_t shown = 0; shown < 3; ++shown) {
        const int64_t c = channels < 3 ? 0 : shown;
        const float value =
            values[planar ? (c * height + y) * width + x : (y * width + x) * channels + c];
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

void WritePreview(const Batch& batch, const std::string& path) {
  const auto found = std::find_if(batch.outputs.begin(), batch.outputs.end(), IsImage);
  if (found == batch.outputs.end()) throw Error("--preview needs an output that is an image");
  const TensorList list = found->AsCpu();
  std::vector<Thumbnail> thumbnails;
  int64_t cell_height = 0;
  int64_t cell_width = 0;
  for (size_t i = 0; i < std::min(list.size(), kMaxSamples); ++i) {
    const Thumbnail& added = thumbnails.emplace_back(Shrink(list, i));
    cell_height = std::max(cell_height, added.height + kGap);
    cell_width = std::max(cell_width, added.width + kGap);
  }
  if (list.dtype() != "uint8") Stretch(thumbnails);

  const int64_t count = std::ssize(thumbnails);
  const auto columns = static_cast<int64_t>(std::ceil(std::sqrt(count)));
  const int64_t width = columns * cell_width + kGap;
  const int64_t height = (count + columns - 1) / columns * cell_height + kGap;
  std::vector<uint8_t> grid(height * width * 3, 255);
  for (int64_t i = 0; i < count; ++i) {
    const Thumbnail& thumbnail = thumbnails[i];
    const int64_t corner =
        (i / columns * cell_height + kGap) * width + i % columns * cell_width + kGap;
    for (int64_t y = 0; y < thumbnail.height; ++y) {
      const float* row = &thumbnail.values[y * thumbnail.width * 3];
      std::transform(row, row + thumbnail.width * 3, &grid[(corner + y * width) * 3],
                     [](float value) { return static_cast<uint8_t>(std::lround(value)); });
    }
  }

  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(width),
                  .height = static_cast<png_uint_32>(height),
                  .format = PNG_FORMAT_RGB};
  if (png_image_write_to_file(&image, path.c_str(), 0, grid.data(), 0, nullptr) == 0) {
    throw Error("cannot write " + path + ": " + image.message);
  }
}

}  // namespace feedline::cli
