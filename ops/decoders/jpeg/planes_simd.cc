#include <algorithm>
#include <cstring>

#include "ops/decoders/jpeg/arithmetic.h"
#include "ops/decoders/jpeg/planes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/decoders/jpeg/planes_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

#include "ops/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

using jpeg::Frame;

using WordTag = hn::ScalableTag<int16_t>;

// Each block of 16 bytes holds a row of another JPEG block.
template <typename D>
struct VectorMath {
  using Narrow = hn::Vec<D>;
  using WideTag = hn::Repartition<int32_t, D>;
  struct Two {
    Narrow lower;
    Narrow upper;
  };
  struct Wide {
    HWY_INLINE Wide operator+(const Wide& o) const {
      return {hn::Add(lower, o.lower), hn::Add(upper, o.upper)};
    }
    HWY_INLINE Wide operator-(const Wide& o) const {
      return {hn::Sub(lower, o.lower), hn::Sub(upper, o.upper)};
    }
    hn::Vec<WideTag> lower;
    hn::Vec<WideTag> upper;
  };

  HWY_INLINE static Narrow Add(Narrow a, Narrow b) { return hn::Add(a, b); }
  HWY_INLINE static Narrow Subtract(Narrow a, Narrow b) { return hn::Sub(a, b); }
  HWY_INLINE static Two Pair(Narrow a, Narrow b) {
    return {hn::InterleaveLower(D(), a, b), hn::InterleaveUpper(D(), a, b)};
  }
  HWY_INLINE static Wide Constant(int value) {
    return {hn::Set(WideTag(), value), hn::Set(WideTag(), value)};
  }
  HWY_INLINE static Wide Dot(const Two& two, int a, int b) {
    return {DotPairs(two.lower, SetPairs(D(), a, b)), DotPairs(two.upper, SetPairs(D(), a, b))};
  }
  template <int kShift>
  HWY_INLINE static Narrow Descale(const Wide& wide) {
    return hn::ReorderDemote2To(D(), hn::ShiftRight<kShift>(wide.lower),
                                hn::ShiftRight<kShift>(wide.upper));
  }
  template <int kShift>
  HWY_INLINE static void Butterfly(const Wide& even, const Wide& odd, Narrow& sum,
                                   Narrow& difference) {
    sum = Descale<kShift>(even + odd);
    difference = Descale<kShift>(even - odd);
  }
};

#include "ops/decoders/jpeg/transform_inl.h"

// Says where a row of blocks lies in memory. An MCU may hold two of them, so the distances between
// neighbours alternate.
struct BlockSpacing {
  int64_t OffsetOf(int block) const { return block / 2 * between_pairs + block % 2 * within_pair; }

  int64_t within_pair;  // This and the next count coefficients.
  int64_t between_pairs;
};

// Loads the same row of each block.
template <typename D>
HWY_INLINE hn::Vec<D> LoadRows(D d, const int16_t* first, BlockSpacing spacing) {
  if constexpr (hn::MaxLanes(D()) <= 16) {
    return LoadBlocks(d, first, spacing.within_pair);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadRows(half, first + spacing.between_pairs, spacing),
                       LoadRows(half, first, spacing));
  }
}

// Transforms as many blocks as fit in a vector. They lie side by side in the image.
template <typename D>
HWY_INLINE void InvertBlocks(int16_t* blocks, BlockSpacing spacing, const int16_t* quantisers,
                             uint8_t* to, int64_t pitch) {
  using V = hn::Vec<D>;
  const D d;
  V v[8];
  for (int64_t y = 0; y < 8; ++y)
    v[y] = hn::Mul(LoadRows(d, blocks + 8 * y, spacing), hn::LoadDup128(d, quantisers + 8 * y));
  if (HWY_UNLIKELY(!hn::AllTrue(d, hn::Eq(hn::ShiftRight<2>(hn::ShiftLeft<2>(v[0])), v[0])))) {
    for (int i = 0; i < static_cast<int>(hn::Lanes(d)) / 8; ++i)
      jpeg::InvertBlock(blocks + spacing.OffsetOf(i), quantisers, to + int64_t{8} * i, pitch);
    return;
  }
  Transform<jpeg::kColumnShift, VectorMath<D>>(v);
  V t[8];
  for (int i = 0; i < 4; ++i) Zip<int16_t>(v[i], v[i + 4], t[2 * i], t[2 * i + 1]);
  V u[8];
  for (int i = 0; i < 4; ++i) Zip<int16_t>(t[i], t[i + 4], u[2 * i], u[2 * i + 1]);
  for (int i = 0; i < 4; ++i) Zip<int16_t>(u[i], u[i + 4], v[2 * i], v[2 * i + 1]);
  Transform<jpeg::kRowShift, VectorMath<D>>(v);

  // Now v[x] is column x.
  const hn::Repartition<uint8_t, D> d8;
  const V middle = hn::Set(d, 128);
  hn::Vec<decltype(d8)> a[4];
  hn::Vec<decltype(d8)> b[4];
  for (int i = 0; i < 4; ++i) {
    const int x = i % 2 + i / 2 * 4;
    a[i] = PackBytes(hn::Add(v[x], middle), hn::Add(v[x + 2], middle));
  }
  for (int i = 0; i < 4; i += 2) Zip<uint8_t>(a[i], a[i + 1], b[i], b[i + 1]);
  for (int i = 0; i < 4; i += 2) Zip<uint16_t>(b[i], b[i + 1], a[i], a[i + 1]);
  for (int i = 0; i < 2; ++i) Zip<uint32_t>(a[i], a[i + 2], b[2 * i], b[2 * i + 1]);

  // Now b[i] has rows 2i and 2i + 1 of each block.
  const hn::Repartition<uint64_t, D> d64;
  const hn::Half<decltype(d8)> half;
  for (int i = 0; i < 4; i += 2, to += 4 * pitch) {
    const auto first = hn::BitCast(d64, b[i]);
    const auto second = hn::BitCast(d64, b[i + 1]);
    const auto even = hn::BitCast(d8, hn::ConcatEven(d64, second, first));
    const auto odd = hn::BitCast(d8, hn::ConcatOdd(d64, second, first));
    hn::StoreU(hn::LowerHalf(half, even), half, to);
    hn::StoreU(hn::LowerHalf(half, odd), half, to + pitch);
    hn::StoreU(hn::UpperHalf(half, even), half, to + 2 * pitch);
    hn::StoreU(hn::UpperHalf(half, odd), half, to + 3 * pitch);
  }
}

// Transforms the blocks [begin, end) of a row. It leaves those that do not fill a vector to
// narrower vectors.
template <typename D>
HWY_INLINE void InvertRange(int16_t* blocks, BlockSpacing spacing, int begin, int end,
                            const int16_t* quantisers, uint8_t* to, int64_t pitch) {
  constexpr int kAtOnce = hn::MaxLanes(D()) / 8;
  for (; begin + kAtOnce <= end; begin += kAtOnce) {
    InvertBlocks<D>(blocks + spacing.OffsetOf(begin), spacing, quantisers, to + int64_t{8} * begin,
                    pitch);
  }
  if constexpr (kAtOnce > 1)
    InvertRange<hn::Half<D>>(blocks, spacing, begin, end, quantisers, to, pitch);
}

// Transforms a row of blocks, of which `across` are neighbours in each MCU of `mcu_size`
// coefficients.
void InvertRow(int16_t* blocks, int across, int mcus, int64_t mcu_size, const int16_t* quantisers,
               uint8_t* to, int64_t pitch) {
  const BlockSpacing spacing =
      across == 1 ? BlockSpacing{mcu_size, 2 * mcu_size} : BlockSpacing{64, mcu_size};
  InvertRange<WordTag>(blocks, spacing, 0, across * mcus, quantisers, to, pitch);
}

template <int kLumaX, int kLumaY>
void UpsampleAs(const uint8_t* HWY_RESTRICT own, const uint8_t* HWY_RESTRICT next, int is_lower,
                int count, uint8_t* HWY_RESTRICT to) {
  // Round up to whole vectors, so that the compiler vectorises with no scalar tail. The margins
  // allow it.
  for (int64_t x = 0, end = (count + 31) & ~31; x < end; ++x) {
    for (int is_right = 0; is_right < kLumaX; ++is_right) {
      to[kLumaX * x + is_right] = jpeg::Upsample<kLumaX, kLumaY>(
          own, next, x, x - 1 + int64_t{2} * is_right, is_right, is_lower);
    }
  }
}

// These factors have 15 fractional bits, and give the same as RedOf and BlueOf for all 256 values.
constexpr int kRedOfCrLessOne = 13175;
constexpr int kBlueOfCbLessOne = 25297;
static_assert([] {
  for (int c = -128; c < 128; ++c) {
    if (c + ((c * kRedOfCrLessOne + 16384) >> 15) != jpeg::RedOf(c)) return false;
    if (c + ((c * kBlueOfCbLessOne + 16384) >> 15) != jpeg::BlueOf(c)) return false;
  }
  return true;
}());

using ByteTag = hn::Repartition<uint8_t, WordTag>;

HWY_INLINE void VectorToRgb(const uint8_t* luma, const uint8_t* cb, const uint8_t* cr,
                            uint8_t* to) {
  using Math = VectorMath<WordTag>;
  const WordTag d;
  const ByteTag d8;
  const auto widen = [&](const uint8_t* from) HWY_ATTR {
    return Math::Two{hn::BitCast(d, hn::InterleaveLower(d8, hn::LoadU(d8, from), hn::Zero(d8))),
                     hn::BitCast(d, hn::InterleaveUpper(d8, hn::LoadU(d8, from), hn::Zero(d8)))};
  };
  const Math::Two all[3] = {widen(luma), widen(cb), widen(cr)};
  Math::Narrow red[2], green[2], blue[2];
  for (int i = 0; i < 2; ++i) {
    const auto y = i == 0 ? all[0].lower : all[0].upper;
    const auto b = hn::Sub(i == 0 ? all[1].lower : all[1].upper, hn::Set(d, 128));
    const auto r = hn::Sub(i == 0 ? all[2].lower : all[2].upper, hn::Set(d, 128));
    red[i] = hn::Add(hn::Add(y, r), hn::MulFixedPoint15(r, hn::Set(d, kRedOfCrLessOne)));
    blue[i] = hn::Add(hn::Add(y, b), hn::MulFixedPoint15(b, hn::Set(d, kBlueOfCbLessOne)));
    const auto rest = Math::Dot(Math::Pair(b, r), jpeg::kGreenOfCb, jpeg::kGreenOfCr + 65536);
    green[i] = hn::Add(hn::Sub(y, r), Math::Descale<16>(rest + Math::Constant(32768)));
  }
  hn::StoreInterleaved3(PackBytes(red[0], red[1]), PackBytes(green[0], green[1]),
                        PackBytes(blue[0], blue[1]), d8, to);
}

}  // namespace

void InvertRunOnTarget(const Frame& frame, const jpeg::Run& run, int16_t* blocks,
                       const jpeg::Planes& planes) {
  const int64_t mcu_size = int64_t{64} * frame.McuBlocks();
  const int mcus = run.skipped + run.wanted;
  int16_t* first = blocks;
  for (int c = 0; c < frame.components; ++c) {
    const int count = frame.BlocksAcross(c) * frame.BlocksDown(c);
    int dc = run.dc[c];
    for (int16_t* mcu = first; mcu < first + mcus * mcu_size; mcu += mcu_size) {
      for (int64_t i = 0; i < count; ++i) mcu[64 * i] = static_cast<int16_t>(dc += mcu[64 * i]);
    }
    first += int64_t{64} * count;
  }
  first = blocks + run.skipped * mcu_size;
  for (int c = 0; c < frame.components; ++c) {
    const int across = frame.BlocksAcross(c);
    uint8_t* to =
        planes.Row(frame, c, 8 * run.y * frame.BlocksDown(c)) + int64_t{8} * run.x * across;
    for (int y = 0; y < frame.BlocksDown(c);
         ++y, first += int64_t{64} * across, to += 8 * planes.pitch[c])
      InvertRow(first, across, run.wanted, mcu_size, frame.quantisers[c], to, planes.pitch[c]);
  }
  std::fill_n(blocks, mcus * mcu_size, 0);
}

void UpsampleRowOnTarget(const Frame& frame, const uint8_t* own, const uint8_t* next, bool is_lower,
                         int count, uint8_t* to) {
  const auto upsample = frame.luma_x == 1   ? UpsampleAs<1, 2>
                        : frame.luma_y == 1 ? UpsampleAs<2, 1>
                                            : UpsampleAs<2, 2>;
  upsample(own, next, is_lower ? 1 : 0, count, to);
}

void RowToRgbOnTarget(const uint8_t* luma, const uint8_t* cb, const uint8_t* cr, int count,
                      uint8_t* to) {
  constexpr int kLanes = hn::MaxLanes(ByteTag());
  uint8_t short_row[3 * kLanes];
  uint8_t* const target = count < kLanes ? short_row : to;
  for (int next = 0; next < count; next += kLanes) {
    // The last vector overlaps the one before.
    const int x = std::max(std::min(next, count - kLanes), 0);
    VectorToRgb(luma + x, cb + x, cr + x, target + int64_t{3} * x);
  }
  if (count < kLanes) std::copy_n(short_row, 3 * count, to);
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(InvertRunOnTarget);
HWY_EXPORT(UpsampleRowOnTarget);
HWY_EXPORT(RowToRgbOnTarget);

void jpeg::InvertRun(const Frame& frame, const Run& run, int16_t* blocks, const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(InvertRunOnTarget)(frame, run, blocks, planes);
}

void jpeg::UpsampleRow(const Frame& frame, const uint8_t* own, const uint8_t* next, bool is_lower,
                       int count, uint8_t* to) {
  HWY_DYNAMIC_DISPATCH(UpsampleRowOnTarget)(frame, own, next, is_lower, count, to);
}

void jpeg::RowToRgb(const uint8_t* luma, const uint8_t* cb, const uint8_t* cr, int count,
                    uint8_t* to) {
  HWY_DYNAMIC_DISPATCH(RowToRgbOnTarget)(luma, cb, cr, count, to);
}

}  // namespace feedline::engine
#endif
