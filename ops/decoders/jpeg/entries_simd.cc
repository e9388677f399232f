// The first pass over a file, which only counts bits and coefficients. It is scalar code, compiled
// for each target for the sake of its shift instructions.
#include <algorithm>

#include "ops/decoders/jpeg/bits.h"
#include "ops/decoders/jpeg/lookup.h"
#include "ops/decoders/jpeg/scan.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/decoders/jpeg/entries_simd.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

using jpeg::Lookup;
using jpeg::Symbol;

class BitReader {
 public:
  explicit BitReader(const uint8_t* from) : next_(from) {}

  // Makes 56 bits ready.
  HWY_INLINE void Fill() {
    bits_ |= jpeg::LoadBits(next_) >> count_;
    next_ += (63 - count_) / 8;
    count_ |= 56;
  }
  // Three of these may follow a Fill.
  HWY_INLINE Symbol Take(const Lookup* table, const jpeg::HuffmanCode& code, bool& is_valid) {
    const Lookup& found = table[bits_ >> (64 - jpeg::kLookupBits)];
    if (HWY_LIKELY(found.bits != 0)) {
      const auto value = static_cast<int16_t>((bits_ >> (64 - found.bits)) + found.offset);
      Drop(found.bits);
      return {found.bits, found.run, value};
    }
    Fill();
    const Symbol symbol = code.Decode(bits_ >> 32);
    is_valid &= symbol.bits != 0;
    Drop(symbol.bits);
    Fill();
    return symbol;
  }
  uint64_t BitsFrom(const uint8_t* start) const { return 8 * (next_ - start) - count_; }

 private:
  HWY_INLINE void Drop(uint64_t count) {
    bits_ <<= count;
    count_ -= count;
  }

  const uint8_t* next_;
  uint64_t bits_ = 0;
  uint64_t count_ = 0;
};

}  // namespace

std::vector<jpeg::Entry> FindEntriesOnTarget(const jpeg::Frame& frame, const jpeg::CodedData& data,
                                             int count) {
  Lookup tables[3][2][1 << jpeg::kLookupBits];
  for (int c = 0; c < frame.components; ++c) {
    if (frame.codes_of[c] != c) continue;
    BuildLookup(frame.dc[c], tables[c][0]);
    BuildLookup(frame.ac[c], tables[c][1]);
  }
  std::vector<jpeg::Entry> entries;
  const uint8_t* const bytes = data.bytes.get();
  const int period = frame.Period();
  BitReader reader(bytes);
  jpeg::Entry next{};
  size_t interval = 0;
  for (int mcu = 0; mcu < count;) {
    if (mcu > 0 && frame.restart_interval != 0 && mcu % frame.restart_interval == 0) {
      reader = BitReader(bytes + data.starts[++interval]);
      next = {};
    }
    entries.push_back(next);
    const uint64_t start = reader.BitsFrom(bytes);
    const int end = std::min(mcu + std::min(frame.SegmentMcus(), period - mcu % period), count);
    bool is_valid = true;
    for (; mcu < end; ++mcu) {
      for (int block = 0; block < frame.McuBlocks(); ++block) {
        const int component = frame.ComponentOf(block);
        const int c = frame.codes_of[component];
        reader.Fill();
        next.dc[component] += reader.Take(tables[c][0], frame.dc[c], is_valid).value;
        int k = 1;
        while ((k += reader.Take(tables[c][1], frame.ac[c], is_valid).run + 1) < 64 &&
               (k += reader.Take(tables[c][1], frame.ac[c], is_valid).run + 1) < 64) {
          reader.Fill();
          if ((k += reader.Take(tables[c][1], frame.ac[c], is_valid).run + 1) >= 64) break;
        }
        is_valid &= (k == 64) | (k > Symbol::kEndOfBlock);
      }
    }
    if (!is_valid || reader.BitsFrom(bytes) > uint64_t{8} * data.starts[interval + 1]) return {};
    next.bits = reader.BitsFrom(bytes) - start;
  }
  return entries;
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(FindEntriesOnTarget);

std::vector<jpeg::Entry> jpeg::FindEntries(const Frame& frame, const CodedData& data, int count) {
  return HWY_DYNAMIC_DISPATCH(FindEntriesOnTarget)(frame, data, count);
}

}  // namespace feedline::engine
#endif
