// The daemon's own PNG decoder against libpng.
#include "tests/support/png.h"

#include <filesystem>
#include <fstream>

#include "ops/decoders/png/row_decoder.h"
#include "tests/support/png_comparison.h"
#include "tests/support/simd_targets.h"

namespace feedline::engine {
namespace {

using namespace feedline::testing;
using Bytes = std::vector<uint8_t>;

constexpr int64_t kAnyPixels = 1 << 30;

// Returns whether our own decoder reads the file, which must have no palette and no tRNS chunk.
bool IsDecodedWithoutLibpng(const PngRecipe& recipe, const Bytes& encoded) {
  constexpr size_t kHeaderBytes = 33;
  const auto reader = *ImageReader::Open(encoded);
  const DecodeOptions options{.window = {0, 0, 1, 1}, .dtype = DType::kUint16};
  uint16_t pixel[3];
  RowSink sink(reader->header(), options, reinterpret_cast<std::byte*>(pixel));
  return png::TryToDecode({recipe.height, recipe.width, recipe.Channels(), recipe.bits},
                          std::span(encoded).subspan(kHeaderBytes), sink);
}

TEST(Png, EveryTypeFilterAndCompressionEqualsLibpngs) {
  OnEachTarget([] {
    std::mt19937 random(1);
    for (int trial = 0; trial < 600; ++trial) {
      const PngRecipe recipe = RandomPngRecipe(random, trial % 100 == 0 ? 400 : 40);
      const Bytes encoded = NoisePng(recipe, random);
      ASSERT_EQ(LibpngImage(encoded).error(), "") << trial;
      ASSERT_EQ(DifferenceFromLibpng(encoded, random, kAnyPixels), "") << trial;
    }
  });
}

TEST(Png, OrdinaryFilesAreNotLeftToLibpng) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 600; ++trial) {
    PngRecipe recipe = RandomPngRecipe(random, trial % 50 == 0 ? 400 : 40);
    if (recipe.color_type == PNG_COLOR_TYPE_PALETTE) recipe.color_type = PNG_COLOR_TYPE_GRAY;
    recipe.has_transparency = false;
    recipe.window_bits = 15;
    ASSERT_TRUE(IsDecodedWithoutLibpng(recipe, NoisePng(recipe, random))) << trial;
  }
  // libpng's encoder declares a small window when the image fits in it.
  const PngRecipe small{.height = 10, .width = 10, .window_bits = 9};
  EXPECT_TRUE(IsDecodedWithoutLibpng(small, NoisePng(small, random)));
}

TEST(Png, RowsLongerThanTheInflatersBufferEqualLibpngs) {
  std::mt19937 random(3);
  for (const int contrast : {1, 256}) {
    const PngRecipe recipe{
        .height = 5, .width = 40'000, .contrast = contrast, .level = 1, .chunk_bytes = 1 << 20};
    const Bytes encoded = NoisePng(recipe, random);
    EXPECT_TRUE(IsDecodedWithoutLibpng(recipe, encoded));
    EXPECT_EQ(DifferenceFromLibpng(encoded, random, kAnyPixels), "");
  }
}

// Changes a byte, a bit or the length, in such a way that some bytes remain.
void Damage(Bytes& bytes, std::mt19937& random) {
  const size_t at = random() % bytes.size();
  switch (random() % 5) {
    case 0:
      bytes[at] = random();
      break;
    case 1:
      bytes.resize(at + 1);
      break;
    case 2:
      bytes.resize(bytes.size() - std::min<size_t>(at, random() % 20));
      break;
    case 3:
      bytes.resize(bytes.size() + 1 + random() % 20);
      break;
    default:
      bytes[at] ^= 1 << random() % 8;
  }
}

// Damage that is done at an inner layer gets past the checksums of the outer layers.
TEST(Png, DamagedFilesGiveLibpngsPixelsOrItsErrorWhateverTheWindow) {
  std::mt19937 random(4);
  constexpr int kTrials = 6000;
  int failures = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const PngRecipe recipe = RandomPngRecipe(random, 24);
    const int layer = trial % 4;
    Bytes rows = NoiseRows(recipe, random);
    if (layer == 0) Damage(rows, random);
    Bytes stream = Deflate(recipe, rows);
    if (layer == 1) Damage(stream, random);
    Bytes encoded = PngAround(recipe, stream, random);
    if (layer >= 2) Damage(encoded, random);
    if (layer == 2) MendChunkChecksums(encoded);
    ASSERT_EQ(DifferenceFromLibpng(encoded, random, 1 << 16), "") << trial;
    const auto reader = ImageReader::Open(encoded);
    failures += reader.ok() && !DecodeWith(encoded, {{0, 0, 1, 1}}, nullptr).status.ok() ? 1 : 0;
  }
  EXPECT_GT(failures, kTrials / 4);
}

TEST(Png, EveryZlibHeaderGivesLibpngsVerdict) {
  std::mt19937 random(5);
  // The last rows repeat the first, so that a match reaches further back than a small window.
  const PngRecipe recipe{.height = 40, .width = 20};
  Bytes rows = NoiseRows(recipe, random);
  std::copy_n(rows.begin(), rows.size() / 4, rows.end() - std::ssize(rows) / 4);
  Bytes stream = Deflate(recipe, rows);
  for (int header = 0; header < 1 << 16; ++header) {
    if (header % 31 != 0 && header >> 8 != 0x78) continue;
    png_save_uint_16(stream.data(), header);
    ASSERT_EQ(DifferenceFromLibpng(PngAround(recipe, stream, random), random, kAnyPixels), "")
        << header;
  }
}

TEST(Png, AChunkFarLargerThanTheImageGivesLibpngsVerdict) {
  std::mt19937 random(6);
  const PngRecipe recipe{.chunk_bytes = 9'000'000};
  Bytes stream = Deflate(recipe, NoiseRows(recipe, random));
  stream.resize(recipe.chunk_bytes);
  EXPECT_EQ(DifferenceFromLibpng(PngAround(recipe, stream, random), random, kAnyPixels), "");
}

TEST(Png, ThePublicImagesEqualLibpngs) {
  const char* const folder = std::getenv("FEEDLINE_TEST_DATA");
  if (folder == nullptr) GTEST_SKIP() << "FEEDLINE_TEST_DATA names no folder of public data";
  std::mt19937 random(7);
  int files = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.path().extension() != ".png") continue;
    std::ifstream file(entry.path());
    const Bytes encoded(std::istreambuf_iterator<char>(file), {});
    ASSERT_EQ(DifferenceFromLibpng(encoded, random, kAnyPixels), "") << entry.path();
    ++files;
  }
  EXPECT_GE(files, 100);
}

}  // namespace
}  // namespace feedline::engine
