#include "ops/decoders/jpeg/file_map.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/decoders/jpeg/unstuff_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// 0xFF is data if a zero follows it, and otherwise starts a marker of two bytes.
void CopyUnstuffedOnTarget(const uint8_t* from, const uint8_t* end, uint8_t* to) {
  const hn::CappedTag<uint8_t, 32> d;
  const auto lanes = static_cast<ptrdiff_t>(hn::Lanes(d));
  while (end - from >= lanes) {
    // Neither side is in cache, and the parts are too short for the processor to prefetch.
    __builtin_prefetch(from + 1024);
    __builtin_prefetch(to + 512, /*rw=*/1);
    const auto bytes = hn::LoadU(d, from);
    hn::StoreU(bytes, d, to);
    const auto escapes = hn::Eq(bytes, hn::Set(d, 0xFF));
    if (HWY_LIKELY(hn::AllFalse(d, escapes))) {
      from += lanes;
      to += lanes;
      continue;
    }
    const intptr_t escape = hn::FindFirstTrue(d, escapes);
    to += escape + (from[escape + 1] == 0 ? 1 : 0);
    from += escape + 2;
  }
  while (from < end) {
    const uint8_t byte = *to = *from++;
    if (byte != 0xFF || *from++ == 0) ++to;
  }
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(CopyUnstuffedOnTarget);

void jpeg::CopyUnstuffed(std::span<const uint8_t> from, uint8_t* to) {
  HWY_DYNAMIC_DISPATCH(CopyUnstuffedOnTarget)(from.data(), from.data() + from.size(), to);
}

}  // namespace feedline::engine
#endif
