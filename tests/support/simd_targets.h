#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <functional>

#include "ops/simd.h"

namespace feedline::testing {

// Runs `test` on every instruction set that this machine has.
inline void OnEachTarget(const std::function<void()>& test) {
#if HWY_ARCH_X86
  const int64_t supported = hwy::SupportedTargets();
  for (const int64_t target : {HWY_SSSE3, HWY_AVX2, HWY_AVX3}) {
    if ((supported & target) == 0) continue;
    hwy::SetSupportedTargetsForTest(target);
    ASSERT_EQ(engine::SimdTargetName(), hwy::TargetName(target));
    SCOPED_TRACE(engine::SimdTargetName());
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
#else
  ASSERT_TRUE(!HWY_ARCH_ARM || engine::SimdTargetName().starts_with("NEON"));
  test();
#endif
}

}  // namespace feedline::testing
