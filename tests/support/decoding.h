// Compares the daemon's own JPEG decoder with libjpeg-turbo. The tests and the fuzzer share it.
#pragma once

#include <random>
#include <vector>

#include "ops/decoders/image_reader.h"
#include "ops/decoders/jpeg/jobs.h"

namespace feedline::testing {

struct Decoded {
  bool operator==(const Decoded&) const = default;

  absl::Status status;
  absl::Status damage;
  std::vector<std::byte> pixels;
};

// The encoded bytes must have a good header.
inline Decoded DecodeWith(std::span<const uint8_t> encoded, engine::DecodeOptions options,
                          engine::jpeg::SeekIndex* index) {
  engine::MemoryBudget budget(1 << 30);
  const auto reader = *engine::ImageReader::Open(encoded);
  options.seek_index = index;
  Decoded decoded;
  decoded.pixels.resize(options.window.height * options.window.width * SizeOf(options.dtype) *
                        OutputChannels(reader->header(), options));
  decoded.status = reader->Decode(options, budget, decoded.pixels.data());
  decoded.damage = reader->damage();
  if (!decoded.status.ok()) decoded.pixels.clear();
  if (!decoded.status.ok() || !options.wanted) return decoded;
  const auto& [x, y, width, height] = *options.wanted;
  const int64_t pixel_bytes =
      std::ssize(decoded.pixels) / options.window.height / options.window.width;
  std::vector<std::byte> part;
  for (int64_t row = y; row < y + height; ++row) {
    const auto first = decoded.pixels.begin() + (row * options.window.width + x) * pixel_bytes;
    part.insert(part.end(), first, first + width * pixel_bytes);
  }
  decoded.pixels = std::move(part);
  return decoded;
}

// By the GPU's jobs, run here. Empty if the file is not one for them.
inline std::vector<std::byte> DecodeByJobs(std::span<const uint8_t> encoded,
                                           const engine::Window& window,
                                           engine::jpeg::SeekIndex& index) {
  engine::MemoryBudget budget(1 << 30);
  engine::jpeg::RunsJob runs{};
  const auto scan = (*engine::ImageReader::Open(encoded))
                        ->OpenScan({.window = window, .seek_index = &index}, budget, runs.frame);
  if (!scan) return {};
  std::vector<uint8_t> planes[3];
  for (int c = 0; c < runs.frame.components; ++c) {
    runs.planes.pitch[c] = 8 * scan->mcus.width * runs.frame.BlocksAcross(c);
    planes[c].resize(runs.planes.pitch[c] * 8 * scan->mcus.height * runs.frame.BlocksDown(c));
    runs.planes.data[c] = planes[c].data();
  }
  runs.runs = scan->runs.data();
  runs.words = reinterpret_cast<const uint32_t*>(scan->data.bytes.get());
  for (int64_t item = 0; item < std::ssize(scan->runs); ++item) runs.Compute(item);
  std::vector<std::byte> out(3 * window.width * window.height);
  const engine::jpeg::PixelsJob pixels{&runs,
                                       window,
                                       static_cast<int>(8 * scan->mcus.x * runs.frame.luma_x),
                                       static_cast<int>(8 * scan->mcus.y * runs.frame.luma_y),
                                       false,
                                       reinterpret_cast<uint8_t*>(out.data())};
  for (int64_t item = 0; item < pixels.Items(); ++item) pixels.Compute(item);
  return out;
}

// Half of them reach each edge.
inline engine::Window RandomWindow(int64_t height, int64_t width, std::mt19937& random) {
  const auto below = [&](int64_t limit) {
    return random() % 2 == 0 ? 0 : static_cast<int64_t>(random() % limit);
  };
  engine::Window window{below(width), below(height)};
  window.width = width - window.x - below(width - window.x);
  window.height = height - window.y - below(height - window.y);
  return window;
}

// Returns how the results differ for a few windows, or nothing: with no room in the index, at first
// sight, by the index, and by the GPU's jobs.
inline std::string DifferenceFromLibjpeg(std::span<const uint8_t> encoded, std::mt19937& random,
                                         engine::jpeg::SeekIndex& index, int64_t most_pixels) {
  const auto reader = engine::ImageReader::Open(encoded);
  if (!reader.ok()) return "";
  const engine::ImageHeader& header = (*reader)->header();
  if (header.height * header.width > most_pixels) return "";
  engine::jpeg::SeekIndex full(0);
  for (engine::jpeg::SeekIndex* used : {&full, &index, &index}) {
    engine::DecodeOptions options{.lenient = random() % 2 == 0};
    if (random() % 4 == 0) {
      options.color = static_cast<engine::ColorSpace>(random() % 5);
      options.dtype = random() % 2 == 0 ? engine::DType::kUint8 : engine::DType::kUint16;
      options.orientation = static_cast<int>(1 + random() % 8);
    }
    options.window = engine::SwapsAxes(options.orientation)
                         ? RandomWindow(header.width, header.height, random)
                         : RandomWindow(header.height, header.width, random);
    if (random() % 3 == 0)
      options.wanted = RandomWindow(options.window.height, options.window.width, random);
    const Decoded ours = DecodeWith(encoded, options, used);
    const Decoded theirs = DecodeWith(encoded, options, nullptr);
    if (ours == theirs) continue;
    const auto& [x, y, width, height] = options.window;
    return absl::StrCat(width, "x", height, " at ", x, ",", y, " of ", header.width, "x",
                        header.height, ": ", ours.status.ToString(), " against ",
                        theirs.status.ToString());
  }
  const engine::Window window = RandomWindow(header.height, header.width, random);
  const std::vector<std::byte> by_jobs = DecodeByJobs(encoded, window, full);
  return by_jobs.empty() || by_jobs == DecodeWith(encoded, {window}, nullptr).pixels
             ? ""
             : "the GPU's jobs differ";
}

}  // namespace feedline::testing
