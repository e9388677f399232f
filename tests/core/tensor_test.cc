#include "core/tensor/tensor.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "core/base/task.h"
#include "core/tensor/buffer.h"
#include "tests/support/status_matchers.h"

namespace feedline::engine {
namespace {

using feedline::testing::FailsWith;

TEST(Convert, SaturatesAndRoundsHalvesAwayFromZero) {
  EXPECT_EQ(Convert<uint8_t>(2.5F), 3);
  EXPECT_EQ(Convert<int8_t>(-2.5), -3);
  EXPECT_EQ(Convert<uint8_t>(0.49999997F), 0);
  EXPECT_EQ(Convert<uint8_t>(-1), 0);
  EXPECT_EQ(Convert<int8_t>(UINT64_MAX), 127);
  EXPECT_EQ(Convert<int32_t>(3e9F), INT32_MAX);
  EXPECT_EQ(Convert<int64_t>(-INFINITY), INT64_MIN);
  EXPECT_EQ(Convert<uint64_t>(0x1p64), UINT64_MAX);
  EXPECT_EQ(Convert<int32_t>(NAN), 0);
  EXPECT_EQ(Convert<Half>(2049).bits, 0x6800);  // Ties go to the even 2048.
  EXPECT_TRUE(Convert<bool>(0.25));
}

TEST(CheckedByteSize, RefusesShapesThatOverflow) {
  EXPECT_EQ(*CheckedByteSize({2, 3}, DType::kFloat32), 24);
  EXPECT_EQ(*CheckedByteSize({}, DType::kInt64), 8);
  EXPECT_THAT(CheckedByteSize({1LL << 32, 1LL << 32}, DType::kUint8), FailsWith("too large"));
  EXPECT_THAT(CheckedByteSize({1LL << 40, 1LL << 40, 0}, DType::kUint8), FailsWith("too large"));
}

TEST(Buffer, ChargesItsBudgetAndGivesItBack) {
  MemoryBudget budget(1 << 20);
  {
    Buffer buffer;
    std::byte* const first = *buffer.Reserve(1000, budget);
    EXPECT_GE(budget.used(), 1000);
    EXPECT_EQ(*buffer.Reserve(10, budget), first);
    EXPECT_THAT(Buffer().Reserve(2 << 20, budget), FailsWith("--memory-limit"));
  }
  EXPECT_EQ(budget.used(), 0);
}

TEST(MemoryCredit, LeavesNoRoomForANeighbourWhileAChargeChangesHands) {
  MemoryBudget whole(4000);
  MemoryBudget quota(1000, whole);
  MemoryBudget::Charge successor;
  {
    MemoryCredit credit;
    credit.Add(*quota.Take(500));
    credit.Add(*quota.Take(400));
    EXPECT_FALSE(quota.Take(200).ok());
    const Task task{.credit = &credit};
    const ScopedTask scope(task);
    EXPECT_FALSE(quota.Take(1001).ok());
    successor = *quota.Take(800);
    EXPECT_EQ(whole.used(), 900);
    EXPECT_TRUE(quota.Take(200).ok());
  }
  EXPECT_EQ(whole.used(), 800);
  successor.reset();
  EXPECT_EQ(quota.used() + whole.used(), 0);
}

TEST(Buffer, LeavesNoPagesBehindWhenItIsCopiedAndFreed) {
  constexpr size_t kBytes = (size_t{5} << 20) + 7;
  MemoryBudget budget(1 << 30);
  Buffer buffer;
  std::byte* const block = *buffer.Reserve(kBytes, budget);
  std::vector<std::byte> expected(kBytes);
  for (size_t i = 0; i < kBytes; ++i) block[i] = expected[i] = static_cast<std::byte>(i % 251);
  std::vector<std::byte> copy(kBytes);
  buffer.CopyAndFree({block, kBytes}, copy.data());
  EXPECT_TRUE(copy == expected);
  EXPECT_EQ(budget.used(), 0);
  // The pool hands the same block out again, and a page that was given back reads as zeros.
  ASSERT_EQ(*buffer.Reserve(kBytes, budget), block);
  EXPECT_EQ(std::count(block, block + kBytes, std::byte{0}), kBytes);
}

TEST(Buffer, KeepsALargeBlockOnlyWhileItIsNeeded) {
  MemoryBudget budget(1 << 30);
  Buffer buffer;
  for (const size_t bytes : {2 * Buffer::kLargestKept, size_t{1000}}) {
    for (int turn = 0; turn < 20; ++turn) {
      ASSERT_TRUE(buffer.Reserve(bytes, budget).ok());
      buffer.EndSample();
    }
    EXPECT_GE(buffer.capacity(), bytes);
    EXPECT_LT(budget.used(), 2 * bytes);
  }
}

}  // namespace
}  // namespace feedline::engine
