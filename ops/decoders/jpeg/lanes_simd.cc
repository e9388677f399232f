// Scalar code, compiled for each target for the sake of its shift instructions.
#include <algorithm>

#include "ops/decoders/jpeg/bits.h"
#include "ops/decoders/jpeg/lanes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/decoders/jpeg/lanes_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

using jpeg::Lanes;

// Keeps the compiler from holding on to the values that a number was computed from, because there
// are no registers to spare for them.
HWY_INLINE void OptimizationBarrier(uint64_t& number) { asm volatile("" : "+r"(number)); }

// Holds the part of lane kLane's state that is worth keeping in registers.
template <size_t kLane>
class Lane {
 public:
  HWY_INLINE explicit Lane(Lanes& lanes)
      : bits_(uint64_t{1} << lanes.cursors[kLane].bit), position_(lanes.cursors[kLane].position) {}

  HWY_INLINE void Fill(Lanes& lanes) {
    const uint64_t used = __builtin_ctzll(bits_);
    const uint8_t* volatile& byte = lanes.cursors[kLane].byte;
    const uint8_t* const from = byte + used / 8;
    byte = from;
    bits_ = (jpeg::LoadBits(from) | 1) << used % 8;
  }

  HWY_INLINE bool Step(Lanes& lanes, int& failed) {
    const uint64_t index = lanes.steps[position_].table + (bits_ >> (64 - jpeg::kLookupBits));
    const uint64_t length = lanes.tables[index].bits;
    if (HWY_UNLIKELY(length == 0)) {
      failed = kLane;
      return false;
    }
    const uint64_t raw = bits_ >> (-length & 63);
    bits_ <<= length & 63;
    OptimizationBarrier(bits_);
    position_ = std::min(position_ + lanes.tables[index].run, position_ | 63) + 1;
    OptimizationBarrier(position_);
    lanes.blocks[kLane][lanes.steps[position_].place] =
        static_cast<int16_t>(raw + lanes.tables[index].offset);
    return true;
  }

  HWY_INLINE void Save(Lanes& lanes) const {
    lanes.cursors[kLane].bit = __builtin_ctzll(bits_);
    lanes.cursors[kLane].position = position_;
  }

 private:
  // A 1 bit follows the bits that were loaded, so that the zeros after it count the bits that have
  // been used.
  uint64_t bits_;
  uint64_t position_;
};

template <typename... Active>
HWY_INLINE int TakeTurns(Lanes& lanes, Active... active) {
  int failed = 0;
  do {
    (active.Fill(lanes), ...);
  } while (HWY_LIKELY((active.Step(lanes, failed) && ...) && (active.Step(lanes, failed) && ...) &&
                      (active.Step(lanes, failed) && ...)));
  (active.Save(lanes), ...);
  return failed;
}

// Decodes until a lookup fails, and returns the lane in which it did.
template <size_t... kLanes>
HWY_NOINLINE int Advance(Lanes& lanes) {
  return TakeTurns(lanes, Lane<kLanes>(lanes)...);
}

void TakeRareSymbol(Lanes& lanes, int lane) {
  auto& [byte, bit, position] = lanes.cursors[lane];
  const int table = lanes.steps[position].table >> jpeg::kLookupBits;
  const jpeg::HuffmanCode& code = (table % 2 == 0 ? lanes.frame.dc : lanes.frame.ac)[table / 2];
  const jpeg::Symbol symbol = code.Decode(jpeg::PeekBits(byte, bit));
  byte += (bit + symbol.bits) / 8;
  bit = (bit + symbol.bits) % 8;
  position = std::min(position + symbol.run, position | 63) + 1;
  lanes.blocks[lane][lanes.steps[position].place] = static_cast<int16_t>(symbol.value);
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
    lanes.cursors[i] = {data + own[i]->start / 8, own[i]->start % 8,
                        static_cast<uint32_t>(start_of(i))};
  };
  int active = 0;
  while (active < Lanes::kCount && !runs.empty()) take(active++);

  constexpr int (*kAdvance[Lanes::kCount])(Lanes&) = {Advance<0>, Advance<0, 1>, Advance<0, 1, 2>,
                                                      Advance<0, 1, 2, 3>};
  while (active > 0) {
    const int i = kAdvance[active - 1](lanes);
    if (static_cast<int>(lanes.cursors[i].position) != lanes.end) {
      TakeRareSymbol(lanes, i);
      continue;
    }
    jpeg::InvertRun(frame, *own[i], &lanes.blocks[i][start_of(i)], planes);
    if (!runs.empty()) {
      take(i);
    } else if (i != --active) {
      own[i] = own[active];
      lanes.cursors[i] = lanes.cursors[active];
      std::ranges::swap_ranges(lanes.blocks[i], lanes.blocks[active]);
    }
  }
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(DecodeOnTarget);

namespace {

using DecodeFunction = decltype(&HWY_STATIC_DISPATCH(DecodeOnTarget));

// For AVX-512, GCC moves the lanes' numbers in and out of mask and vector registers, which is slow.
// So the AVX2 version takes that one's place. A version that was not compiled is null.
DecodeFunction AvoidAvx512(DecodeFunction best, DecodeFunction avx512, DecodeFunction avx2) {
  return best == avx512 && avx2 != nullptr ? avx2 : best;
}

}  // namespace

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
  const auto decode = AvoidAvx512(HWY_DYNAMIC_DISPATCH(DecodeOnTarget),
                                  HWY_CHOOSE_AVX3(DecodeOnTarget), HWY_CHOOSE_AVX2(DecodeOnTarget));
  decode(*this, data, runs, planes);
}

}  // namespace feedline::engine
#endif
