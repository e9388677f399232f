#include "ops/decoders/gpu/self_check.h"

#include <absl/strings/str_format.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <vector>

// This needs <cstdio> first.
#include <jpeglib.h>

namespace feedline::engine {
namespace {

constexpr int kHeight = 152;
constexpr int kWidth = 203;
constexpr size_t kBytes = size_t{kHeight} * kWidth * 3;
// Decoders round differently. A shifted window or swapped channels are far beyond these.
constexpr double kMostMeanError = 1.5;
constexpr int kMostError = 16;

// Fine detail in brightness, which shows a shift of one pixel, over slow waves of colour.
std::vector<uint8_t> EncodePicture(int chroma_step_x, int chroma_step_y, J_COLOR_SPACE space) {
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
  jpeg_set_colorspace(&info, space);
  info.comp_info[0].h_samp_factor = chroma_step_x;
  info.comp_info[0].v_samp_factor = chroma_step_y;
  jpeg_start_compress(&info, TRUE);
  std::vector<uint8_t> row(size_t{kWidth} * 3);
  for (int y = 0; y < kHeight; ++y) {
    for (int i = 0; i < kWidth * 3; ++i) {
      const int x = i / 3;
      row[i] = static_cast<uint8_t>(128 + 30 * std::sin(0.7 * x) + 30 * std::sin(0.6 * y) +
                                    50 * std::sin(0.03 * (x + y) + 2 * (i % 3)));
    }
    JSAMPROW start = row.data();
    jpeg_write_scanlines(&info, &start, 1);
  }
  jpeg_finish_compress(&info);
  std::vector<uint8_t> encoded(data, data + size);
  jpeg_destroy_compress(&info);
  std::free(data);
  return encoded;
}

absl::Status Compare(std::span<const uint8_t> expected, const std::byte* actual) {
  int most = 0;
  double total = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const int error = std::abs(expected[i] - static_cast<int>(actual[i]));
    most = std::max(most, error);
    total += error;
  }
  const double mean = total / static_cast<double>(expected.size());
  if (mean <= kMostMeanError && most <= kMostError) return absl::OkStatus();
  return absl::InternalError(absl::StrFormat(
      "its test picture differs from libjpeg-turbo's by %.1f levels on average and %d at most",
      mean, most));
}

}  // namespace

absl::Status CheckDecoder(
    cuda::Device& device, cuda::Stream& stream,
    absl::FunctionRef<absl::Status(std::span<const GpuImage* const>)> decode) {
  const std::vector<uint8_t> files[] = {
      EncodePicture(1, 1, JCS_YCbCr), EncodePicture(2, 2, JCS_YCbCr),
      EncodePicture(2, 1, JCS_YCbCr), EncodePicture(1, 1, JCS_GRAYSCALE)};
  constexpr size_t kImages = 2 * std::size(files);
  constexpr size_t kAllBytes = kImages * kBytes;
  MemoryBudget unlimited(SIZE_MAX);
  FEEDLINE_ASSIGN(const auto on_gpu, device.Allocate(cuda::MemoryKind::kDevice, kAllBytes));
  FEEDLINE_ASSIGN(const auto on_host, device.Allocate(cuda::MemoryKind::kPinned, kAllBytes));
  for (const ColorSpace color : {ColorSpace::kRgb, ColorSpace::kBgr}) {
    std::array<GpuImage, kImages> images;
    std::array<const GpuImage*, kImages> batch{};
    std::array<std::vector<uint8_t>, kImages> expected;
    for (int64_t i = 0; i < std::ssize(images); ++i) {
      const Window window =
          i % 2 == 0 ? Window{0, 0, kWidth, kHeight} : Window{30 + i, 21 - 2 * i, 131 + i, 99};
      FEEDLINE_ASSIGN(const auto reader, ImageReader::Open(files[i / 2]));
      images[i] = {files[i / 2], reader->header(), {window, color}, on_gpu->data() + i * kBytes};
      batch[i] = &images[i];
      expected[i].resize(window.height * window.width * 3);
      FEEDLINE_RETURN_IF_ERROR(reader->Decode(images[i].options, unlimited,
                                              reinterpret_cast<std::byte*>(expected[i].data())));
    }
    // Cleared, so that a decoder that writes nothing cannot pass on another's pixels.
    std::memset(on_host->data(), 0, kAllBytes);
    FEEDLINE_RETURN_IF_ERROR(stream.Copy(on_gpu->data(), on_host->data(), kAllBytes));
    FEEDLINE_RETURN_IF_ERROR(stream.Finish());
    absl::Status status = decode(batch);
    status.Update(stream.Copy(on_host->data(), on_gpu->data(), kAllBytes));
    status.Update(stream.Finish());
    for (size_t i = 0; i < kImages; ++i)
      status.Update(Compare(expected[i], on_host->data() + i * kBytes));
    FEEDLINE_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

}  // namespace feedline::engine
