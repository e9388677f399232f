#include <algorithm>

#include "ops/color/color_job.h"
#include "ops/framework/cancellation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/color/color_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

#include "ops/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

using ByteTag = hn::CappedTag<uint8_t, 32>;
constexpr int64_t kLanes = hn::MaxLanes(ByteTag());

// The job must have at least kLanes pixels.
template <int kIn, int kOut>
void MapBytes(const ColorJob job) {  // NOLINT(performance-unnecessary-value-param): no aliasing.
  const ByteTag d8;
  const hn::Repartition<int16_t, ByteTag> d16;
  const hn::Repartition<int32_t, ByteTag> d32;
  const hn::Repartition<float, ByteTag> df;
  for (int64_t next = 0; next < job.pixels; next += kLanes) {
    // The last vector overlaps the one before.
    const int64_t x = std::min(next, job.pixels - kLanes);
    const uint8_t* const from = static_cast<const uint8_t*>(job.input) + kIn * x;
    hn::Vec<ByteTag> bytes[3];
    if constexpr (kIn == 1) {
      bytes[0] = hn::LoadU(d8, from);
    } else {
      hn::LoadInterleaved3(d8, from, bytes[0], bytes[1], bytes[2]);
    }
    hn::Vec<ByteTag> wide[kIn][4];
    for (int c = 0; c < kIn; ++c) {
      Zip<uint8_t>(bytes[c], hn::Zero(d8), wide[c][0], wide[c][2]);
      for (int i = 0; i < 4; i += 2)
        Zip<uint16_t>(wide[c][i], hn::Zero(d8), wide[c][i], wide[c][i + 1]);
    }
    for (int c = 0; c < kOut; ++c) {
      hn::Vec<decltype(d32)> whole[4];
      for (int quarter = 0; quarter < 4; ++quarter) {
        auto sum = hn::Set(df, job.offset[c]);
        for (int i = 0; i < kIn; ++i) {
          const auto value = hn::ConvertTo(df, hn::BitCast(d32, wide[i][quarter]));
          sum = hn::Add(sum, hn::Mul(hn::Set(df, job.matrix[c][i]), value));
        }
        whole[quarter] = hn::ConvertTo(d32, hn::Add(sum, hn::Set(df, 0.5F)));
      }
      bytes[c] = PackBytes(hn::ReorderDemote2To(d16, whole[0], whole[1]),
                           hn::ReorderDemote2To(d16, whole[2], whole[3]));
    }
    uint8_t* const to = static_cast<uint8_t*>(job.output) + kOut * x;
    if constexpr (kOut == 1) {
      hn::StoreU(bytes[0], d8, to);
    } else {
      hn::StoreInterleaved3(bytes[0], bytes[1], bytes[2], d8, to);
    }
  }
}

// A plain loop, which the compiler vectorises.
template <int kIn, int kOut, typename In, typename Out>
void MapPixels(const ColorJob job) {  // NOLINT(performance-unnecessary-value-param): no aliasing.
  const auto* HWY_RESTRICT from = static_cast<const In*>(job.input);
  auto* HWY_RESTRICT to = static_cast<Out*>(job.output);
  for (int64_t x = 0; x < job.pixels; ++x) {
    float in[kIn];
    for (int c = 0; c < kIn; ++c) in[c] = from[kIn * x + c];
    for (int c = 0; c < kOut; ++c) to[kOut * x + c] = ToPixel<Out>(job.Mix(in, kIn, c));
  }
}

template <int kIn, int kOut>
void MapChannels(const ColorJob& job) {
  const auto is = [&](DType in, DType out) { return job.in_type == in && job.out_type == out; };
  if (is(DType::kUint8, DType::kUint8) && job.pixels >= kLanes) return MapBytes<kIn, kOut>(job);
  if constexpr (kIn == kOut) {
    if (is(DType::kUint8, DType::kFloat32)) return MapPixels<kIn, kOut, uint8_t, float>(job);
    if (is(DType::kFloat32, DType::kUint8)) return MapPixels<kIn, kOut, float, uint8_t>(job);
    if (is(DType::kFloat32, DType::kFloat32)) return MapPixels<kIn, kOut, float, float>(job);
  }
  for (int64_t item = 0; item < job.pixels; ++item) job.Compute(item);
}

}  // namespace

void MapColorsOnTarget(const ColorJob& job) {
  if (job.in_channels == 1)
    return job.out_channels == 1 ? MapChannels<1, 1>(job) : MapChannels<1, 3>(job);
  job.out_channels == 1 ? MapChannels<3, 1>(job) : MapChannels<3, 3>(job);
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(MapColorsOnTarget);

void ColorJob::RunOnCpu() const {
  RunInPieces(pixels, [&](int64_t begin, int64_t end) {
    ColorJob piece = *this;
    piece.input = static_cast<const char*>(input) + begin * in_channels * SizeOf(in_type);
    piece.output = static_cast<char*>(output) + begin * out_channels * SizeOf(out_type);
    piece.pixels = end - begin;
    HWY_DYNAMIC_DISPATCH(MapColorsOnTarget)(piece);
  });
}

}  // namespace feedline::engine
#endif
