#include "ops/readers/shard_mapping.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <random>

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

TEST(ShardMapping, AFileThatIsCutAnywhereGivesAnErrorAndIsNoLongerTrusted) {
  const std::vector<std::byte> noise = Noise(300'000);
  const std::string path = ::testing::TempDir() + "shard" + std::to_string(getpid());
  for (const size_t left : {0, 5000, 20'050, 20'099}) {
    std::ofstream(path).write(reinterpret_cast<const char*>(noise.data()), std::ssize(noise));
    ShardMapping mapping;
    mapping.Refresh(*FileAccess().Open(path));
    ASSERT_EQ(mapping.size(), noise.size());
    EXPECT_FALSE(mapping.IsFreshUpTo(noise.size() + 1));
    std::vector<std::byte> got(20'000);
    ASSERT_TRUE(mapping.Read(100, got).ok());
    EXPECT_TRUE(std::equal(got.begin(), got.end(), &noise[100]));

    std::filesystem::resize_file(path, left);
    EXPECT_EQ(IsTransient(mapping.Read(100, got)), RoundUp(left, getpagesize()) < 20'100) << left;
    EXPECT_TRUE(IsTransient(mapping.Confirm(20'100))) << left;
    mapping.Refresh(*FileAccess().Open(path));
    EXPECT_FALSE(mapping.IsFreshUpTo(1));
  }
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace feedline::engine
