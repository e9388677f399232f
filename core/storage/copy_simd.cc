#include <hwy/cache_control.h>

#include <algorithm>

#include "core/storage/mapping.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/storage/copy_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void CopyOnTarget(const uint8_t* from, size_t bytes, uint8_t* to) {
  constexpr size_t kCacheLine = 64;
  const hn::CappedTag<uint8_t, kCacheLine> d;
  size_t at = std::min(-reinterpret_cast<uintptr_t>(to) % kCacheLine, bytes);
  std::copy_n(from, at, to);
  // Copy two halves at once, so that one goes on while the other waits for a page's address to be
  // translated.
  const size_t half = (bytes - at) / (2 * kCacheLine) * kCacheLine;
  for (const size_t end = at + half; at < end; at += kCacheLine) {
    for (const size_t line : {at, at + half}) {
      __builtin_prefetch(from + line + 8 * kCacheLine, 0, 0);
      for (size_t part = 0; part < kCacheLine; part += hn::Lanes(d))
        hn::Stream(hn::LoadU(d, from + line + part), d, to + line + part);
    }
  }
  at += half;
  hwy::FlushStream();
  std::copy_n(from + at, bytes - at, to + at);
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(CopyOnTarget);

void CopyPastCache(std::span<const std::byte> from, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(CopyOnTarget)
  (reinterpret_cast<const uint8_t*>(from.data()), from.size(), reinterpret_cast<uint8_t*>(to));
}

}  // namespace feedline::engine
#endif
