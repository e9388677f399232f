#include "ops/decoders/gpu/self_check.h"

#include <absl/strings/str_format.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

// This needs <cstdio> first.
#include <jpeglib.h>

#include "core/base/task.h"

namespace feedline::engine {
namespace {

constexpr int kHeight = 152;
constexpr int kWidth = 203;
constexpr size_t kBytes = size_t{kHeight} * kWidth * 3;
// Decoders round differently. A shifted window or swapped channels are far beyond these.
constexpr double kMaxMeanError = 1.5;
constexpr int kMaxError = 16;

// The colour changes sharply along the edges of these crops. A pixel there takes a quarter of its
// chroma from outside the crop, so a decoder that looks only inside is off by over 20 levels.
constexpr Window kCropOfWholeBlocks = {32, 32, 128, 96};
constexpr Window kCropWithinBlocks = {42, 38, 100, 74};
constexpr Window kCrops[] = {
    {0, 0, kWidth, kHeight}, kCropOfWholeBlocks, kCropWithinBlocks, {31, 19, 133, 99}};

// The picture has fine detail in brightness, which shows a shift of one pixel, over slow waves of
// colour.
uint8_t TestPixel(int x, int y, int channel) {
  const auto is_in = [&](const Window& crop) {
    return x >= crop.x && x < crop.x + crop.width && y >= crop.y && y < crop.y + crop.height;
  };
  constexpr int kTint[] = {-25, 0, 50};
  const int sign = is_in(kCropOfWholeBlocks) != is_in(kCropWithinBlocks) ? 1 : -1;
  return static_cast<uint8_t>(128 + 25 * std::sin(0.7 * x) + 25 * std::sin(0.6 * y) +
                              25 * std::sin(0.03 * (x + y) + 2 * channel) + sign * kTint[channel]);
}

std::vector<uint8_t> EncodePicture(const TestSampling& sampling) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* data = nullptr;
  unsigned long size = 0;  // NOLINT(google-runtime-int): libjpeg's type.
  jpeg_mem_dest(&info, &data, &size);
  info.image_height = kHeight;
  info.image_width = kWidth;
  info.input_components = 3;
  info.in_color_space = JCS_RGB;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, 90, TRUE);
  jpeg_set_colorspace(&info, sampling.id == NVJPEG_CSS_GRAY ? JCS_GRAYSCALE : JCS_YCbCr);
  info.comp_info[0].h_samp_factor = sampling.step_x;
  info.comp_info[0].v_samp_factor = sampling.step_y;
  jpeg_start_compress(&info, TRUE);
  std::vector<uint8_t> row(size_t{kWidth} * 3);
  for (int y = 0; y < kHeight; ++y) {
    for (int i = 0; i < kWidth * 3; ++i) row[i] = TestPixel(i / 3, y, i % 3);
    JSAMPROW start = row.data();
    jpeg_write_scanlines(&info, &start, 1);
  }
  jpeg_finish_compress(&info);
  std::vector<uint8_t> encoded(data, data + size);
  jpeg_destroy_compress(&info);
  std::free(data);
  return encoded;
}

absl::Status Compare(const TestSampling& sampling, std::span<const uint8_t> expected,
                     const std::byte* actual) {
  int most = 0;
  double total = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const int error = std::abs(expected[i] - static_cast<int>(actual[i]));
    most = std::max(most, error);
    total += error;
  }
  const double mean = total / static_cast<double>(expected.size());
  if (mean <= kMaxMeanError && most <= kMaxError) return absl::OkStatus();
  return absl::InternalError(
      absl::StrFormat("its test picture differs from libjpeg-turbo's in %s, by %.1f levels on "
                      "average and %d at most",
                      sampling.name, mean, most));
}

}  // namespace

absl::Status CheckDecoder(cuda::Device& device, cuda::Stream& stream,
                          std::span<const TestSampling> samplings, BatchDecode decode) {
  // The verdict outlives the batch that asks for it, so it must not be cancelled with that batch.
  const Task uncancellable;
  const ScopedTask scope(uncancellable);
  std::vector<std::vector<uint8_t>> files;
  for (const TestSampling& sampling : samplings) files.push_back(EncodePicture(sampling));
  const size_t count = files.size() * std::size(kCrops);
  const size_t all_bytes = count * kBytes;
  MemoryBudget unlimited(SIZE_MAX);
  FEEDLINE_ASSIGN(const auto on_gpu, device.Allocate(cuda::MemoryKind::kDevice, all_bytes));
  FEEDLINE_ASSIGN(const auto on_host, device.Allocate(cuda::MemoryKind::kPinned, all_bytes));
  for (const ColorSpace color : {ColorSpace::kRgb, ColorSpace::kBgr}) {
    std::vector<GpuImage> images(count);
    std::vector<const GpuImage*> batch(count);
    std::vector<std::vector<uint8_t>> expected(count);
    for (size_t i = 0; i < count; ++i) {
      const std::vector<uint8_t>& file = files[i / std::size(kCrops)];
      const Window& window = kCrops[i % std::size(kCrops)];
      FEEDLINE_ASSIGN(const auto reader, ImageReader::Open(file));
      images[i] = {file, reader->header(), {window, color}, on_gpu->data() + i * kBytes};
      batch[i] = &images[i];
      expected[i].resize(window.height * window.width * 3);
      FEEDLINE_RETURN_IF_ERROR(reader->Decode(images[i].options, unlimited,
                                              reinterpret_cast<std::byte*>(expected[i].data())));
    }
    // Clear the output, so that a decoder that writes nothing cannot pass with another's pixels.
    FEEDLINE_RETURN_IF_ERROR(stream.Clear(on_gpu->data(), all_bytes));
    FEEDLINE_RETURN_IF_ERROR(stream.Finish());
    absl::Status status = decode(batch);
    status.Update(stream.Copy(on_host->data(), on_gpu->data(), all_bytes));
    status.Update(stream.Finish());
    for (size_t i = 0; i < count; ++i) {
      status.Update(
          Compare(samplings[i / std::size(kCrops)], expected[i], on_host->data() + i * kBytes));
    }
    FEEDLINE_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

}  // namespace feedline::engine
