#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "core/storage/index_store.h"
#include "core/storage/kept_file.h"
#include "core/storage/local_storage.h"
#include "core/storage/mapping.h"
#include "core/tensor/buffer.h"

namespace feedline::engine {
namespace {

std::vector<std::byte> Noise(size_t bytes) {
  std::mt19937 random(1);
  std::vector<std::byte> noise(bytes);
  for (std::byte& byte : noise) byte = static_cast<std::byte>(random() | 1);
  return noise;
}

TEST(CopyPastCache, CopiesEveryLengthToEveryAlignment) {
  const std::vector<std::byte> noise = Noise(400);
  for (size_t bytes = 0; bytes < noise.size(); bytes += 3) {
    for (size_t offset = 0; offset < 64; ++offset) {
      std::vector<std::byte> got(500);
      std::vector<std::byte> expected = got;
      std::copy_n(noise.data(), bytes, &expected[offset]);
      CopyPastCache(std::span(noise).first(bytes), &got[offset]);
      ASSERT_EQ(got, expected) << bytes << " at " << offset;
    }
  }
}

class InFolder : public ::testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directory(folder); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  std::string Write(const std::string& name, std::span<const std::byte> bytes) const {
    std::ofstream(folder / name)
        .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    return folder / name;
  }

  const std::filesystem::path folder = ::testing::TempDir() + "storage" + std::to_string(getpid());
  const LocalStorage files{};
};

class CountsOpens final : public StorageLayer {
 public:
  using StorageLayer::StorageLayer;

  absl::StatusOr<File> Open(const std::string& path) const override {
    ++opens;
    return StorageLayer::Open(path);
  }

  mutable int opens = 0;
};

TEST_F(InFolder, AMappedFileThatIsCutAnywhereGivesAnError) {
  const std::vector<std::byte> noise = Noise(300'000);
  for (const size_t left : {0, 5000, 20'050, 20'099}) {
    const std::string path = Write("shard", noise);
    const File mapped = files.Open(path)->Mapped().value_or(File::InMemory({}));
    ASSERT_EQ(mapped.size(), noise.size());
    std::vector<std::byte> got(20'000);
    ASSERT_TRUE(mapped.Read(100, got).ok());
    EXPECT_TRUE(std::equal(got.begin(), got.end(), &noise[100]));

    std::filesystem::resize_file(path, left);
    EXPECT_EQ(IsTransient(mapped.Read(100, got)), RoundUp(left, getpagesize()) < 20'100) << left;
    EXPECT_TRUE(IsTransient(mapped.CheckStillHas(20'100))) << left;
    EXPECT_FALSE(mapped.IsUnchanged());
  }
}

TEST_F(InFolder, ASliceReadsRangesOfItsOwnPartAndNothingBeyond) {
  const std::vector<std::byte> noise = Noise(100);
  for (const File& whole : {*files.Open(Write("a", noise)), File::InMemory(noise)}) {
    const File slice = *whole.Slice(10, 50)->Slice(5, 20);
    std::array<std::byte, 3> got{};
    const std::array<ReadRange, 2> ranges = {{{18, std::span(got).first(2)}, {0, {&got[2], 1}}}};
    ASSERT_TRUE(slice.ReadRanges(ranges).ok());
    EXPECT_EQ(got, (std::array{noise[33], noise[34], noise[15]}));
    EXPECT_FALSE(slice.Read(18, got).ok());
    EXPECT_FALSE(slice.Slice(1, SIZE_MAX).ok());
  }
}

TEST_F(InFolder, StatAndSizesKeepToTheRoots) {
  std::filesystem::create_directory(folder / "root");
  std::filesystem::create_symlink(Write("secret", Noise(5)), folder / "root/link");
  const LocalStorage rooted = *LocalStorage::Beneath({folder / "root"});
  const std::vector<std::string> paths = {Write("root/a", Noise(7)), folder / "root/link",
                                          folder / "secret", folder / "root/missing"};
  EXPECT_EQ(rooted.Sizes(paths), (std::vector<uint64_t>{7, 0, 0, 0}));
  EXPECT_EQ(files.Sizes(paths), (std::vector<uint64_t>{7, 5, 5, 0}));
  EXPECT_TRUE(absl::IsPermissionDenied(rooted.Stat(paths[1]).status()));
  EXPECT_EQ(rooted.Stat(paths[0])->version, files.Open(paths[0])->version());
}

TEST_F(InFolder, AKeptFileIsOpenedAgainOnlyIfItHasChangedOrAfterSomeSeconds) {
  const CountsOpens counting(files);
  const std::string path = Write("shard", Noise(10));
  KeptFile kept(counting, path);
  KeptFile::Clock::time_point now = KeptFile::Clock::now();
  const auto size_after = [&](int milliseconds) {
    const absl::StatusOr<File> file = kept.Get(now += std::chrono::milliseconds(milliseconds));
    return file.ok() ? file->size() : 0;
  };
  for (int sample = 0; sample < 100; ++sample) EXPECT_EQ(size_after(10), 10);
  EXPECT_EQ(counting.opens, 1);

  std::filesystem::rename(Write("new", Noise(20)), path);
  EXPECT_EQ(size_after(2), 20);
  EXPECT_EQ(size_after(6000), 20);
  EXPECT_EQ(counting.opens, 3);
  std::filesystem::remove(path);
  EXPECT_EQ(size_after(2), 0);
  EXPECT_FALSE(kept.is_kept());
}

TEST(IndexStore, MakesAnIndexOnceForAsLongAsItIsUsed) {
  IndexStore store;
  int made = 0;
  const auto find = [&](const std::string& key) {
    return *store.FindOrMake<int>(key, [&]() -> absl::StatusOr<int> { return ++made; });
  };
  std::shared_ptr<const int> first = find("a");
  EXPECT_EQ(find("a"), first);
  EXPECT_EQ(*find("b"), 2);
  first.reset();
  EXPECT_EQ(*find("a"), 3);
}

}  // namespace
}  // namespace feedline::engine
