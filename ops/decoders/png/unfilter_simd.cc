// Three of the filters predict a pixel from the one to its left, so they must restore one pixel at
// a time. A vector then holds the bytes of a pixel. Its spare lanes compute nonsense, which the
// next pixel overwrites.
#include <cstring>

#include "ops/decoders/png/unfilter.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/decoders/png/unfilter_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using PixelTag = hn::Full64<uint8_t>;
using WidePixelTag = hn::Full128<int16_t>;
using WidePixel = hn::Vec<WidePixelTag>;

void UndoSub(const uint8_t* filtered, int64_t length, int64_t step, uint8_t* to) {
  const PixelTag d;
  auto left = hn::Zero(d);
  for (int64_t x = 0; x < length; x += step) {
    left = hn::Add(left, hn::LoadU(d, filtered + x));
    hn::StoreU(left, d, to + x);
  }
}

void UndoUp(const uint8_t* filtered, const uint8_t* above, int64_t length, uint8_t* to) {
  const hn::CappedTag<uint8_t, png::kRowMargin> d;
  for (int64_t x = 0; x < length; x += static_cast<int64_t>(hn::Lanes(d)))
    hn::StoreU(hn::Add(hn::LoadU(d, filtered + x), hn::LoadU(d, above + x)), d, to + x);
}

void UndoAverage(const uint8_t* filtered, const uint8_t* above, int64_t length, int64_t step,
                 uint8_t* to) {
  // The filter's average rounds down, and AverageRound rounds up. They agree on inverted bytes.
  const PixelTag d;
  auto inverted_left = hn::Set(d, 255);
  for (int64_t x = 0; x < length; x += step) {
    const auto inverted_average = hn::AverageRound(inverted_left, hn::Not(hn::LoadU(d, above + x)));
    inverted_left = hn::Sub(inverted_average, hn::LoadU(d, filtered + x));
    hn::StoreU(hn::Not(inverted_left), d, to + x);
  }
}

// Returns whichever of the three is nearest to left + up - corner, with ties going to the earliest.
// Solving those comparisons for `corner` leaves two, which shortens the wait for `left`.
HWY_INLINE WidePixel PredictPaeth(WidePixel left, WidePixel up, WidePixel corner) {
  const WidePixel low = hn::Min(left, up);
  const WidePixel high = hn::Max(left, up);
  const WidePixel pivot = hn::Sub(hn::Sub(hn::Add(corner, hn::Add(corner, corner)), up), left);
  return hn::IfThenElse(hn::Gt(pivot, low), hn::IfThenElse(hn::Gt(high, pivot), corner, low), high);
}

void UndoPaeth(const uint8_t* filtered, const uint8_t* above, int64_t length, int64_t step,
               uint8_t* to) {
  const WidePixelTag d;
  const hn::Repartition<uint8_t, WidePixelTag> bytes;
  WidePixel left = hn::Zero(d);
  WidePixel corner = hn::Zero(d);
  for (int64_t x = 0; x < length; x += step) {
    const WidePixel up = hn::PromoteTo(d, hn::LoadU(PixelTag(), above + x));
    const WidePixel difference = hn::PromoteTo(d, hn::LoadU(PixelTag(), filtered + x));
    // Adding bytes makes the sum wrap at 256, as the filter's does.
    left = hn::BitCast(d, hn::Add(hn::BitCast(bytes, PredictPaeth(left, up, corner)),
                                  hn::BitCast(bytes, difference)));
    hn::StoreU(hn::DemoteTo(PixelTag(), left), PixelTag(), to + x);
    corner = up;
  }
}

}  // namespace

void UnfilterOnTarget(png::RowFilter filter, const uint8_t* filtered, const uint8_t* above,
                      int64_t length, int64_t step, uint8_t* to) {
  switch (filter) {
    case png::RowFilter::kNone:
      std::memcpy(to, filtered, length);
      return;
    case png::RowFilter::kSub:
      return UndoSub(filtered, length, step, to);
    case png::RowFilter::kUp:
      return UndoUp(filtered, above, length, to);
    case png::RowFilter::kAverage:
      return UndoAverage(filtered, above, length, step, to);
    case png::RowFilter::kPaeth:
      return UndoPaeth(filtered, above, length, step, to);
  }
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(UnfilterOnTarget);

void png::Unfilter(RowFilter filter, const uint8_t* filtered, const uint8_t* above, int64_t length,
                   int64_t step, uint8_t* to) {
  HWY_DYNAMIC_DISPATCH(UnfilterOnTarget)(filter, filtered, above, length, step, to);
}

}  // namespace feedline::engine
#endif
