// Scalar code, compiled for each target for the sake of its shift instructions.
#include <algorithm>
#include <bit>

#include "ops/decoders/jpeg/bits.h"
#include "ops/decoders/jpeg/lanes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/decoders/jpeg/lanes_simd.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

using jpeg::Lanes;

// Goes on until a lookup fails, and returns in which of the first kActive lanes.
template <int kActive>
HWY_NOINLINE int Advance(Lanes& lanes, const uint8_t* data) {
  // A one follows the bits that were loaded, so that the zeros after it count those that are used.
  uint64_t bits[kActive];
  uint64_t position[kActive];
  for (int i = 0; i < kActive; ++i) {
    bits[i] = uint64_t{1} << lanes.bit[i] % 8;
    lanes.bit[i] /= 8;
    lanes.bit[i] += reinterpret_cast<uintptr_t>(data);
    position[i] = lanes.position[i];
  }
  int failed = 0;
  while (true) {
#pragma GCC unroll 4
    for (int i = 0; i < kActive; ++i) {
      const uint64_t used = std::countr_zero(bits[i]);
      const uint64_t from = *static_cast<volatile uint64_t*>(&lanes.bit[i]) + used / 8;
      *static_cast<volatile uint64_t*>(&lanes.bit[i]) = from;
      bits[i] = (jpeg::LoadBits(reinterpret_cast<const uint8_t*>(from)) | 1) << used % 8;
    }
#pragma GCC unroll 12
    for (int turn = 0; turn < 3 * kActive; ++turn) {
      const int i = turn % kActive;
      const uint64_t index = lanes.steps[position[i]].table + (bits[i] >> (64 - jpeg::kLookupBits));
      const jpeg::Lookup& symbol = lanes.tables[index];
      const uint64_t length = symbol.bits;
      if (HWY_UNLIKELY(length == 0)) {
        failed = i;
        goto done;
      }
      const auto value = static_cast<int16_t>((bits[i] >> (-length & 63)) + symbol.offset);
      bits[i] <<= length & 63;
      position[i] = std::min(position[i] + symbol.run, position[i] | 63) + 1;
      lanes.blocks[i][lanes.steps[position[i]].place] = value;
    }
  }
done:
  for (int i = 0; i < kActive; ++i) {
    lanes.bit[i] =
        8 * (lanes.bit[i] - reinterpret_cast<uintptr_t>(data)) + std::countr_zero(bits[i]);
    lanes.position[i] = position[i];
  }
  return failed;
}

}  // namespace

void DecodeOnTarget(Lanes& lanes, const uint8_t* data, std::span<const jpeg::Run> runs,
                    const jpeg::Planes& planes) {
  const jpeg::Frame& frame = lanes.frame;
  const int mcu_size = 64 * frame.McuBlocks();
  const jpeg::Run* own[Lanes::kCount];
  const auto start_of = [&](int i) {
    return lanes.end - mcu_size * (own[i]->skipped + own[i]->wanted);
  };
  const auto take = [&](int i) {
    own[i] = &runs.front();
    runs = runs.subspan(1);
    lanes.bit[i] = own[i]->start;
    lanes.position[i] = start_of(i);
  };
  int active = 0;
  while (active < Lanes::kCount && !runs.empty()) take(active++);

  constexpr decltype(&Advance<1>) kAdvance[] = {Advance<1>, Advance<2>, Advance<3>, Advance<4>};
  while (active > 0) {
    const int i = kAdvance[active - 1](lanes, data);
    if (const uint64_t position = lanes.position[i]; static_cast<int>(position) != lanes.end) {
      const int table = lanes.steps[position].table >> jpeg::kLookupBits;
      const jpeg::Symbol symbol = (table % 2 == 0 ? frame.dc : frame.ac)[table / 2].Decode(
          jpeg::PeekBits(data, lanes.bit[i]));
      lanes.bit[i] += symbol.bits;
      lanes.position[i] = std::min(position + symbol.run, position | 63) + 1;
      lanes.blocks[i][lanes.steps[lanes.position[i]].place] = static_cast<int16_t>(symbol.value);
      continue;
    }
    jpeg::InvertRun(frame, *own[i], &lanes.blocks[i][start_of(i)], planes);
    if (!runs.empty()) {
      take(i);
    } else if (i != --active) {
      own[i] = own[active];
      lanes.bit[i] = lanes.bit[active];
      lanes.position[i] = lanes.position[active];
      std::ranges::swap_ranges(lanes.blocks[i], lanes.blocks[active]);
    }
  }
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(DecodeOnTarget);

jpeg::Lanes::Lanes(const Frame& frame)
    : frame(frame), end(64 * frame.McuBlocks() * frame.SegmentMcus()) {
  for (int c = 0; c < frame.components; ++c) {
    if (frame.codes_of[c] != c) continue;
    BuildLookup(frame.dc[c], &tables[2 * c << kLookupBits]);
    BuildLookup(frame.ac[c], &tables[(2 * c + 1) << kLookupBits]);
  }
  constexpr int kFailing = (kTables - 1) << kLookupBits;
  std::fill(tables + kFailing, std::end(tables), Lookup{});
  for (int first = 0; first < end; first += 64) {
    const int dc = 2 * frame.codes_of[frame.ComponentOf(first / 64 % frame.McuBlocks())];
    steps[first].table = dc << kLookupBits;
    for (int k = 0; k < 64; ++k) {
      steps[first + k + 1] = {static_cast<uint16_t>(first + Unzigzag(k)),
                              static_cast<uint16_t>((dc + 1) << kLookupBits)};
    }
  }
  steps[end].table = kFailing;
}

void jpeg::Lanes::Decode(const uint8_t* data, std::span<const Run> runs, const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(DecodeOnTarget)(*this, data, runs, planes);
}

}  // namespace feedline::engine
#endif
