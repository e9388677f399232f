// The first pass over a file, which only counts bits and coefficients. It is scalar code, compiled
// for each target for the sake of its shift instructions.
#include <algorithm>

#include "ops/decoders/jpeg/bits.h"
#include "ops/decoders/jpeg/lookup.h"
#include "ops/decoders/jpeg/scan.h"
#include "ops/framework/cancellation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/decoders/jpeg/entries_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

using jpeg::Lookup;
using jpeg::Symbol;

// A leap passes all the AC symbols whose codes lie in the next kBits bits. Its low six bits hold
// their length, and the bits above hold the number of coefficients that they pass.
struct SkipTable {
  static constexpr int kBits = 12;
  // kEnd is added to the number of coefficients if the block ends in the leap, and kUnknown if not
  // even one code fits.
  static constexpr uint32_t kEnd = 512;
  static constexpr uint32_t kUnknown = 256;

  // The leaps for n bits start at index 1 << n. Each is made of one symbol and a leap for fewer
  // bits.
  void Build(const jpeg::HuffmanCode& code) {
    for (int n = 0; n <= kBits; ++n) {
      uint16_t* next = &all[1 << n];
      int bits = 0;
      for (int length = 1; length <= n; ++length, bits *= 2) {
        for (; bits < static_cast<int>(code.ends[length] >> (16 - length)); ++bits) {
          const int meaning = code.meanings[code.offsets[length] + bits];
          const int size = jpeg::HuffmanCode::SizeOf(meaning);
          const bool ends = code.RunOf(meaning) == Symbol::kEndOfBlock;
          const auto own =
              static_cast<uint16_t>(length + size + 64 * (ends ? kEnd : code.RunOf(meaning) + 1));
          const int left = n - length - size;
          if (ends || left <= 0) {
            next = std::fill_n(next, 1 << (n - length), own);
            continue;
          }
          for (int value = 0; value < 1 << size; ++value) {
            next = std::transform(&all[1 << left], &all[2 << left], next,
                                  [&](uint16_t rest) HWY_ATTR { return own + rest; });
          }
        }
      }
      std::fill(next, all + (2 << n), n == kBits ? 64 * kUnknown : 0);
    }
  }

  uint16_t all[2 << kBits];
};

struct Tables {
  Lookup dc[1 << jpeg::kLookupBits];
  SkipTable ac;
};

class Walker {
 public:
  explicit Walker(const uint8_t* from) : next_(from) {}

  // Moves past one block, and returns the difference of its DC.
  HWY_INLINE int PassBlock(const Tables& tables, const jpeg::HuffmanCode& dc,
                           const jpeg::HuffmanCode& ac) {
    Fill();
    int difference = 0;
    if (const Lookup& found = tables.dc[bits_ >> (64 - jpeg::kLookupBits)];
        HWY_LIKELY(found.bits != 0)) {
      difference = static_cast<int16_t>((bits_ >> (64 - found.bits)) + found.offset);
      Drop(found.bits);
    } else {
      difference = Take(dc).value;
    }
    const uint16_t* const leaps = &tables.ac.all[1 << SkipTable::kBits];
    for (uint32_t k = 1;;) {
      uint32_t leap = 0;
      const auto stays_inside = [&]() HWY_ATTR {
        leap = leaps[bits_ >> (64 - SkipTable::kBits)];
        if (k + leap / 64 >= 64) return false;
        k += leap / 64;
        Drop(leap % 64);
        return true;
      };
      // Two leaps take no more than 54 bits.
      while (stays_inside() && (Fill(), stays_inside())) continue;
      if (const uint32_t end = k + leap / 64;
          HWY_LIKELY((end == 64) | (end - SkipTable::kEnd < 64))) {
        Drop(leap % 64);
        return difference;
      }
      k += Take(ac).run + 1;
      if (k < 64) continue;
      is_valid_ &= k == 64 || k > Symbol::kEndOfBlock;
      return difference;
    }
  }

  uint64_t BitsFrom(const uint8_t* start) const { return 8 * (next_ - start) - count_; }
  bool is_valid() const { return is_valid_; }

 private:
  // Makes 56 bits ready.
  HWY_INLINE void Fill() {
    bits_ |= jpeg::LoadBits(next_) >> count_;
    next_ += (63 - count_) / 8;
    count_ |= 56;
  }
  HWY_INLINE void Drop(uint64_t count) {
    bits_ <<= count;
    count_ -= count;
  }
  HWY_INLINE Symbol Take(const jpeg::HuffmanCode& code) {
    Fill();
    const Symbol symbol = code.Decode(bits_ >> 32);
    is_valid_ &= symbol.bits != 0;
    Drop(symbol.bits);
    Fill();
    return symbol;
  }

  const uint8_t* next_;
  uint64_t bits_ = 0;
  uint64_t count_ = 0;
  bool is_valid_ = true;
};

}  // namespace

jpeg::FoundEntries FindEntriesOnTarget(const jpeg::Frame& frame, const jpeg::CodedData& data,
                                       int count) {
  Tables tables[3];
  for (int c = 0; c < frame.components; ++c) {
    if (frame.codes_of[c] != c) continue;
    BuildLookup(frame.dc[c], tables[c].dc);
    tables[c].ac.Build(frame.ac[c]);
  }
  jpeg::FoundEntries found;
  const uint8_t* const bytes = data.bytes.get();
  const int period = frame.Period();
  Walker walker(bytes);
  jpeg::Entry next{};
  size_t interval = 0;
  const auto stops_early = [&]() HWY_ATTR {
    return (walker.BitsFrom(bytes) + 7) / 8 < data.starts[interval + 1];
  };
  CancellationCheck cancellation;
  for (int mcu = 0; mcu < count;) {
    if (cancellation.ShouldStop(int64_t{64} * jpeg::kSegmentBlocks)) return {};
    if (mcu > 0 && frame.restart_interval != 0 && mcu % frame.restart_interval == 0) {
      found.has_spare_bytes |= stops_early();
      walker = Walker(bytes + data.starts[++interval]);
      next = {};
    }
    found.entries.push_back(next);
    const uint64_t start = walker.BitsFrom(bytes);
    const int end = std::min(mcu + std::min(frame.SegmentMcus(), period - mcu % period), count);

    for (; mcu < end; ++mcu) {
      for (int block = 0; block < frame.McuBlocks(); ++block) {
        const int component = frame.ComponentOf(block);
        const int c = frame.codes_of[component];
        next.dc[component] = static_cast<int16_t>(
            next.dc[component] + walker.PassBlock(tables[c], frame.dc[c], frame.ac[c]));
      }
    }
    if (!walker.is_valid() || walker.BitsFrom(bytes) > uint64_t{8} * data.starts[interval + 1])
      return {};
    next.bits = walker.BitsFrom(bytes) - start;
  }
  found.has_spare_bytes |= stops_early();
  return found;
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(FindEntriesOnTarget);

jpeg::FoundEntries jpeg::FindEntries(const Frame& frame, const CodedData& data, int count) {
  return HWY_DYNAMIC_DISPATCH(FindEntriesOnTarget)(frame, data, count);
}

}  // namespace feedline::engine
#endif
