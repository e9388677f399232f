#include "ops/decoders/image_reader.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "tests/support/jpeg.h"
#include "tests/support/png.h"
#include "tests/support/status_matchers.h"

namespace feedline::engine {
namespace {

using feedline::testing::FailsWith;
using feedline::testing::JpegRecipe;
using feedline::testing::NoiseJpeg;
using feedline::testing::NoisePng;
using Bytes = std::vector<uint8_t>;

// An empty window is the whole image.
absl::StatusOr<Bytes> Decode(const Bytes& encoded, Window window = {}) {
  MemoryBudget budget(1 << 30);
  FEEDLINE_ASSIGN(const auto reader, ImageReader::Open(encoded));
  const ImageHeader& header = reader->header();
  if (header.height * header.width > 1 << 27) return BadData("too large");
  if (window.width == 0) window = {0, 0, header.width, header.height};
  Bytes pixels(window.height * window.width * 3);
  FEEDLINE_RETURN_IF_ERROR(
      reader->Decode({window}, budget, reinterpret_cast<std::byte*>(pixels.data())));
  return pixels;
}

JpegRecipe RandomRecipe(std::mt19937& random) {
  constexpr std::pair<int, int> kSamplings[] = {{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {4, 2}};
  const auto [x, y] = kSamplings[random() % 6];
  return {.height = static_cast<int>(1 + random() % 80),
          .width = static_cast<int>(1 + random() % 80),
          .luma_x = x,
          .luma_y = y,
          .progressive = random() % 4 == 0,
          .arithmetic = random() % 8 == 0,
          .restart_interval = static_cast<int>(random() % 3)};
}

TEST(ImageReader, AJpegsWindowEqualsThatPartOfTheWhole) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 400; ++trial) {
    const JpegRecipe recipe = RandomRecipe(random);
    Bytes encoded = NoiseJpeg(recipe, random);
    const Bytes whole = *Decode(encoded);
    if (trial % 2 == 0) encoded.resize(encoded.size() + 5);  // Takes the check for completeness.
    for (int crop = 0; crop < 20; ++crop) {
      Window window{static_cast<int64_t>(random() % recipe.width),
                    static_cast<int64_t>(random() % recipe.height)};
      window.width = 1 + static_cast<int64_t>(random() % (recipe.width - window.x));
      window.height = 1 + static_cast<int64_t>(random() % (recipe.height - window.y));
      Bytes expected;
      for (int64_t y = window.y; y < window.y + window.height; ++y) {
        const auto row = whole.begin() + (y * recipe.width + window.x) * 3;
        expected.insert(expected.end(), row, row + window.width * 3);
      }
      const absl::StatusOr<Bytes> actual = Decode(encoded, window);
      ASSERT_TRUE(actual.ok() && *actual == expected)
          << actual.status() << "; " << recipe.width << "x" << recipe.height << " sampled "
          << recipe.luma_x << "x" << recipe.luma_y << " progressive " << recipe.progressive << ": "
          << window.width << "x" << window.height << " at " << window.x << "," << window.y;
    }
  }
}

TEST(ImageReader, ACutFileFailsWhereverTheWindowLies) {
  std::mt19937 random(4);
  for (const Bytes& encoded :
       {NoiseJpeg({}, random), NoiseJpeg({.luma_x = 2, .luma_y = 2}, random),
        NoiseJpeg({.progressive = true}, random), NoiseJpeg({.arithmetic = true}, random),
        NoisePng({20, 20}, random)}) {
    // The last 20 bytes may hold no pixel.
    for (size_t size = 4; size < encoded.size() - 20; size += 3) {
      const Bytes cut(encoded.data(), encoded.data() + size);
      ASSERT_THAT(Decode(cut, {0, 0, 2, 2}), FailsWith("truncated"))
          << size << " of " << encoded.size();
    }
  }
}

TEST(ImageReader, AJpegThatLacksOnlyItsEndMarkerDecodes) {
  std::mt19937 random(5);
  for (const bool progressive : {false, true}) {
    const Bytes encoded = NoiseJpeg({.progressive = progressive}, random);
    EXPECT_EQ(Decode(Bytes(encoded.begin(), encoded.end() - 2)).value(), *Decode(encoded));
  }
}

TEST(ImageReader, DamagedFilesGivePixelsOrAnErrorThatBlamesThem) {
  std::mt19937 random(7);
  int failures = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    Bytes encoded =
        trial % 5 == 0 ? NoisePng({20, 20}, random) : NoiseJpeg(RandomRecipe(random), random);
    for (int i = 0; i < 1 + trial % 4; ++i) encoded[random() % encoded.size()] = random();
    const absl::StatusOr<Bytes> first = Decode(encoded, {0, 0, 1, 1});
    if (first.ok()) continue;
    ++failures;
    ASSERT_TRUE(absl::IsDataLoss(first.status())) << first.status();
  }
  EXPECT_GT(failures, 300);
}

}  // namespace
}  // namespace feedline::engine
