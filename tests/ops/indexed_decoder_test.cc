// The indexed decoder's kernels, under the emulator, against libjpeg-turbo; and the maps of files.
#include <gtest/gtest.h>

#include <deque>

#include "tests/support/decoding.h"
#include "tests/support/jpeg.h"

#if FEEDLINE_WITH_CUDA
#include "ops/decoders/gpu/indexed_decoder.h"
#endif

namespace feedline::engine {
namespace {

using jpeg::FileMap;
using testing::JpegRecipe;
using testing::NoiseJpeg;

// Null if the header is bad, or the file is not a baseline JPEG.
std::unique_ptr<FileMap> MapOf(const std::vector<uint8_t>& file) {
  MemoryBudget budget(1 << 30);
  const auto reader = ImageReader::Open(file);
  return reader.ok() ? *FileMap::Survey(**reader, file, /*for_kernels=*/true, budget) : nullptr;
}

TEST(FileMap, TellsCleanDataFromSpareBytesAndFromDamage) {
  std::mt19937 random(1);
  for (const int restart_interval : {0, 3}) {
    const std::vector<uint8_t> clean = NoiseJpeg({.restart_interval = restart_interval}, random);
    EXPECT_EQ(MapOf(clean)->verdict, FileMap::Verdict::kClean);
    const uint8_t marker[] = {0xFF, static_cast<uint8_t>(restart_interval == 0 ? 0xD9 : 0xD4)};
    std::vector<uint8_t> padded = clean;
    padded.insert(std::ranges::find_end(padded, marker).begin(), 7);
    EXPECT_EQ(MapOf(padded)->verdict, FileMap::Verdict::kSpareBytes);
    std::vector<uint8_t> cut = clean;
    const auto end = std::ranges::find_end(cut, marker).begin();
    cut.erase(end - 20, end);
    EXPECT_EQ(MapOf(cut)->verdict, FileMap::Verdict::kDamaged);
  }
  EXPECT_EQ(MapOf(NoiseJpeg({.progressive = true}, random)), nullptr);
}

TEST(FileMap, HasNoSegmentsIfSpareBytesMakeOneTooLong) {
  std::mt19937 random(2);
  std::vector<uint8_t> file = NoiseJpeg({}, random);
  file.insert(file.end() - 2, 9000, 7);
  EXPECT_EQ(MapOf(file)->verdict, FileMap::Verdict::kSpareBytes);
  EXPECT_TRUE(MapOf(file)->segments.empty());
}

TEST(Excerpt, HasOnlyTheWindowsShareOfTheFile) {
  std::mt19937 random(3);
  const std::vector<uint8_t> file = NoiseJpeg({.height = 256, .width = 256}, random);
  jpeg::Excerpt excerpt;
  excerpt.Select(*MapOf(file), {64, 64, 64, 64});
  EXPECT_NEAR(excerpt.bytes(), file.size() / 16.0, file.size() / 100.0);
  // Here a segment spans 24 rows of MCUs, and is still sent only once.
  const std::vector<uint8_t> narrow =
      NoiseJpeg({.height = 999, .width = 16, .restart_interval = 99, .grey = true}, random);
  excerpt.Select(*MapOf(narrow), {0, 0, 16, 999});
  EXPECT_LT(excerpt.bytes(), narrow.size());
}

#if FEEDLINE_WITH_CUDA

// A batch of files, each with one window.
class KernelBatch {
 public:
  // A file that the kernels do not take is left out.
  void Add(std::vector<uint8_t> file, std::mt19937& random, bool whole = false) {
    std::unique_ptr<FileMap> map = MapOf(file);
    if (map == nullptr || map->segments.empty()) return;
    const ImageHeader& header = map->header;
    const Window window = whole ? Window{0, 0, header.width, header.height}
                                : testing::RandomWindow(header.height, header.width, random);
    Item& item = items_.emplace_back(Item{std::move(file), std::move(map)});
    item.image = {.file = item.file, .map = item.map.get(), .window = window};
    item.image.is_bgr = random() % 2 == 0;
    item.image.excerpt.Select(*item.map, window);
    bytes_ += 3 * window.width * window.height;
  }

  size_t size() const { return items_.size(); }

  void ExpectLibjpegsPixels() {
    const std::vector<std::byte> pixels = Decode();
    auto next = pixels.begin();
    for (const Item& item : items_) {
      const Window& window = item.image.window;
      const ColorSpace color = item.image.is_bgr ? ColorSpace::kBgr : ColorSpace::kRgb;
      const testing::Decoded expected = testing::DecodeWith(item.file, {window, color}, nullptr);
      ASSERT_TRUE(expected.status.ok()) << expected.status;
      const jpeg::Geometry& geometry = item.map->geometry;
      ASSERT_TRUE(std::equal(expected.pixels.begin(), expected.pixels.end(), next))
          << window.width << "x" << window.height << " at " << window.x << "," << window.y << " of "
          << geometry.width << "x" << geometry.height << ", sampled " << geometry.luma_x << "x"
          << geometry.luma_y << ", restart " << geometry.restart_interval;
      next += std::ssize(expected.pixels);
    }
  }

 private:
  struct Item {
    std::vector<uint8_t> file;
    std::unique_ptr<FileMap> map;
    IndexedImage image;
  };

  // The outputs are packed, so they start at all alignments.
  std::vector<std::byte> Decode() {
    static auto* const budget = new MemoryBudget(1 << 30);
    const std::string first_emulated_gpu = std::string(15, '\0') + '\xE0';
    cuda::Device& device = **cuda::Device::Open(first_emulated_gpu, *budget, std::nullopt);
    EXPECT_TRUE(device.MakeCurrent().ok());
    const auto stream = *device.NewStream();
    const auto output = *device.Allocate(cuda::MemoryKind::kDevice, bytes_);
    const auto copy = *device.Allocate(cuda::MemoryKind::kPinned, bytes_);
    std::vector<const IndexedImage*> images;
    std::byte* next = output->data();
    for (Item& item : items_) {
      item.image.destination = next;
      next += 3 * item.image.window.width * item.image.window.height;
      images.push_back(&item.image);
    }
    MemoryBudget host_budget(1 << 30);
    IndexedDecoder decoder(device, host_budget);
    const auto in_turn = [](int count, absl::FunctionRef<void(int)> task) {
      for (int i = 0; i < count; ++i) task(i);
    };
    absl::Status status = decoder.Decode(images, in_turn, *stream);
    status.Update(stream->Copy(copy->data(), output->data(), bytes_));
    status.Update(stream->Finish());
    EXPECT_TRUE(status.ok()) << status;
    return {copy->data(), copy->data() + bytes_};
  }

  std::deque<Item> items_;
  size_t bytes_ = 0;
};

TEST(IndexedKernels, RandomFilesAndWindowsEqualLibjpegs) {
  std::mt19937 random(4);
  KernelBatch batch;
  constexpr int kFiles = 300;
  for (int i = 0; i < kFiles; ++i)
    batch.Add(NoiseJpeg(testing::RandomBaseline(random, i % 30 == 0 ? 500 : 70), random), random);
  ASSERT_EQ(batch.size(), kFiles);
  batch.ExpectLibjpegsPixels();
}

TEST(IndexedKernels, EverySamplingIsRightAtEveryEdge) {
  std::mt19937 random(5);
  KernelBatch batch;
  for (const auto& [x, y] : {std::pair(1, 1), {2, 1}, {1, 2}, {2, 2}}) {
    for (int side = 1; side <= 33; ++side)
      batch.Add(NoiseJpeg({side, 4 + side, x, y}, random), random, /*whole=*/true);
  }
  for (const JpegRecipe& recipe : {JpegRecipe{3, 65'000, 2, 2}, JpegRecipe{9'000, 5, 2, 2},
                                   JpegRecipe{.height = 700, .width = 1, .grey = true}})
    batch.Add(NoiseJpeg(recipe, random), random, /*whole=*/true);
  ASSERT_EQ(batch.size(), 4 * 33 + 3);
  batch.ExpectLibjpegsPixels();
}

// Such blocks are longer than a thread's ring of coded data, and use the longest codes.
TEST(IndexedKernels, NoiseAtTheHighestQualityEqualsLibjpegs) {
  std::mt19937 random(6);
  KernelBatch batch;
  for (const bool optimized : {false, true}) {
    batch.Add(
        NoiseJpeg({.height = 160, .width = 200, .quality = 100, .optimized = optimized}, random),
        random, /*whole=*/true);
  }
  ASSERT_EQ(batch.size(), 2);
  batch.ExpectLibjpegsPixels();
}

// Changed tables and data give odd codes, and coefficients that overflow. libjpeg-turbo overflows
// in other ways on other processors.
#ifdef __x86_64__
TEST(IndexedKernels, DamageThatLeavesAFileDecodableGivesLibjpegsPixels) {
  std::mt19937 random(7);
  KernelBatch batch;
  while (batch.size() < 300) {
    std::vector<uint8_t> file = NoiseJpeg(testing::RandomBaseline(random, 40), random);
    for (int i = 0; i < 3; ++i) file[3 + random() % (file.size() - 3)] = random();
    batch.Add(std::move(file), random);
  }
  batch.ExpectLibjpegsPixels();
}
#endif

#endif  // FEEDLINE_WITH_CUDA

}  // namespace
}  // namespace feedline::engine
