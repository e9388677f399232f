// A window of a WebP, for which libwebp makes fewer pixels, against a decode of the whole image.
#include <gtest/gtest.h>
#include <webp/decode.h>
#include <webp/encode.h>

#include <random>
#include <vector>

#include "tests/support/decoding.h"

namespace feedline::engine {
namespace {

using namespace feedline::testing;
using Bytes = std::vector<uint8_t>;

// The file is lossy or lossless, may have alpha, and has either of the two deblocking filters.
Bytes NoiseWebp(int height, int width, std::mt19937& random) {
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  WebPConfig config;
  WebPPicture picture;
  EXPECT_TRUE(WebPConfigInit(&config) && WebPPictureInit(&picture));
  config.lossless = picture.use_argb = below(4) == 0 ? 1 : 0;
  config.method = below(3);
  config.quality = static_cast<float>(below(101));
  config.filter_type = below(2);
  config.filter_strength = below(101);
  config.alpha_filtering = below(3);
  picture.height = height;
  picture.width = width;
  Bytes pixels(size_t{4} * height * width);
  const int contrast = 1 << below(9);
  for (size_t i = 0; i < pixels.size(); ++i)
    pixels[i] = below(contrast) + i / 4 % width * (1 + i % 4) + i / 4 / width * (i % 4);
  const auto import = below(3) == 0 ? WebPPictureImportRGBA : WebPPictureImportRGBX;
  WebPMemoryWriter writer;
  WebPMemoryWriterInit(&writer);
  picture.writer = WebPMemoryWrite;
  picture.custom_ptr = &writer;
  EXPECT_TRUE(import(&picture, pixels.data(), 4 * width) && WebPEncode(&config, &picture));
  Bytes encoded(writer.mem, writer.mem + writer.size);
  WebPMemoryWriterClear(&writer);
  WebPPictureFree(&picture);
  return encoded;
}

// Checks a few windows against libwebp's decode of the whole file. Returns whether that succeeded.
bool ExpectWindowsEqualTheWhole(const Bytes& encoded, std::mt19937& random) {
  const auto reader = ImageReader::Open(encoded);
  if (!reader.ok()) return false;
  const ImageHeader& header = (*reader)->header();
  const int channels = header.channels();
  const auto stride = static_cast<int>(header.width * channels);
  std::vector<std::byte> whole(header.height * stride);
  const auto decode = channels == 3 ? WebPDecodeRGBInto : WebPDecodeRGBAInto;
  const bool is_good = decode(encoded.data(), encoded.size(),
                              reinterpret_cast<uint8_t*>(whole.data()), whole.size(), stride);
  for (int trial = 0; trial < 8; ++trial) {
    DecodeOptions options{RandomWindow(header.height, header.width, random), ColorSpace::kAnyData};
    Window part = options.window;
    if (trial % 4 == 0) {
      const Window wanted = RandomWindow(part.height, part.width, random);
      options.wanted = wanted;
      part = {part.x + wanted.x, part.y + wanted.y, wanted.width, wanted.height};
    }
    std::vector<std::byte> expected;
    for (int64_t y = part.y; is_good && y < part.y + part.height; ++y) {
      const std::byte* const first = &whole[y * stride + part.x * channels];
      expected.insert(expected.end(), first, first + part.width * channels);
    }
    const Decoded actual = DecodeWith(encoded, options, nullptr);
    EXPECT_TRUE(actual.status.ok() == is_good && actual.pixels == expected)
        << part.width << "x" << part.height << " at " << part.x << "," << part.y << " of "
        << header.width << "x" << header.height << ": " << actual.status;
  }
  return is_good;
}

TEST(Webp, AWindowEqualsThatPartOfTheWhole) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const auto side = [&] { return static_cast<int>(1 + random() % 100); };
    ASSERT_TRUE(ExpectWindowsEqualTheWhole(NoiseWebp(side(), side(), random), random)) << trial;
  }
}

TEST(Webp, AWindowOfAnImageThatIsDecodedInPiecesEqualsThatPartOfTheWhole) {
  constexpr int kSide = 2100;
  std::mt19937 random(3);
  Bytes pixels(size_t{3} * kSide * kSide);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = i / 3 % kSide * (i % 3) + i / 3 / kSide;
  uint8_t* file = nullptr;
  const size_t size = WebPEncodeRGB(pixels.data(), kSide, kSide, 3 * kSide, 20, &file);
  const Bytes encoded(file, file + size);
  WebPFree(file);
  EXPECT_TRUE(ExpectWindowsEqualTheWhole(encoded, random));
}

TEST(Webp, WhetherADamagedFileFailsDoesNotDependOnTheWindow) {
  std::mt19937 random(2);
  int failures = 0;
  for (int trial = 0; trial < 300; ++trial) {
    Bytes encoded = NoiseWebp(70, 40, random);
    constexpr size_t kHeaderBytes = 30;  // These hold the image's size, which must stay small.
    const size_t at = kHeaderBytes + random() % (encoded.size() - kHeaderBytes);
    if (trial % 3 == 0) {
      encoded.resize(at);
      ASSERT_FALSE(ExpectWindowsEqualTheWhole(encoded, random)) << trial;
    } else {
      encoded[at] ^= 1 << random() % 8;
      failures += ExpectWindowsEqualTheWhole(encoded, random) ? 0 : 1;
    }
  }
  EXPECT_GT(failures, 20);
}

}  // namespace
}  // namespace feedline::engine
