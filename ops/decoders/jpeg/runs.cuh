// The kernel of RunsJob: Huffman decoding and the inverse transform.
//
// A tile's threads first build the file's lookup tables in shared memory. Then each warp works on
// its own, in rounds. In a round each thread decodes the next block of its run into shared memory,
// and the warp transforms those 32 blocks, with eight threads for each. All runs start with an MCU,
// so all blocks of a round are of the same component.
#pragma once

#include <cuda_runtime.h>

#include "ops/decoders/jpeg/arithmetic.h"
#include "ops/decoders/jpeg/jobs.h"

namespace feedline::engine::jpeg {
namespace runs_kernel {

constexpr int kThreads = RunsJob::kThreads;
constexpr int kWarp = 32;

// A symbol is packed into 16 bits. The lowest five hold its length, including its value's bits. The
// next five hold the number of its value's bits, and the top six how many coefficients it advances
// by. Zero stands for no symbol.
constexpr uint32_t kEndOfBlockStep = 63;
__device__ inline uint32_t PackSymbol(uint32_t bits, uint32_t size, uint32_t step) {
  return bits | size << 5 | step << 10;
}
__device__ inline uint32_t BitsOf(uint32_t symbol) { return symbol % 32; }
__device__ inline uint32_t SizeOf(uint32_t symbol) { return symbol / 32 % 32; }
__device__ inline uint32_t StepOf(uint32_t symbol) { return symbol >> 10; }

// An AC table has an entry for each prefix of 10 bits, except those that start with seven ones. In
// practice longer codes start that way, so there the table has an entry for each prefix of 16 bits.
constexpr int kShortBits = 10;
constexpr int kFirstLongStart = 0xFE00;
constexpr int kShortEntries = kFirstLongStart >> (16 - kShortBits);
constexpr int kLookupEntries = kShortEntries + 0x10000 - kFirstLongStart;

constexpr int kRingWords = 16;

// The canonical form of a Huffman code. Element n is for codes of n + 1 bits.
struct alignas(16) Code {
  uint32_t ends[16];   // Padded to 16 bits, the codes of up to that length are below this.
  int32_t places[16];  // Adding this to a code gives the place of its meaning in the tables.
};

struct Shared {
  // Each block has eight rows of coefficients. A ninth row spreads the blocks over the memory's
  // banks.
  uint4 blocks[kThreads][9];
  uint4 tables[TableLayout::kMaxBytes / 16];
  Code codes[6];
  // For each position in the file's order, the low half holds its quantiser and the high half its
  // offset in a block.
  uint32_t coefficients[3][64];
  uint32_t rings[kRingWords][kThreads];
  uint32_t targets[kThreads];  // This says which of the window's blocks each thread has decoded.
  uint16_t lookups[3][kLookupEntries];
};

constexpr uint32_t kNotWanted = ~0U;
constexpr uint32_t kOnlyFirstRow = 1U << 31;  // This is a flag in an entry of `targets`.

// Reads one run's bits. A load from global memory stalls the whole warp, so the threads fetch
// their data together, between blocks, each into its own ring in shared memory.
class BitReader {
 public:
  __device__ BitReader(const uint8_t* coded, uint32_t bit, uint32_t* ring)
      : next_(reinterpret_cast<const uint4*>(coded) + bit / 128),
        ring_(ring),
        position_(bit % 128) {
    Fetch();
    first_ = Word(0);
    second_ = Word(1);
  }

  // Fills the ring with as many 16-byte vectors as it has room for.
  __device__ void Fetch() {
    constexpr uint32_t kVectors = kRingWords / 4;
    const uint32_t count = position_ / 128 + kVectors - fetched_ / 128;
    uint4 loaded[kVectors] = {};
    for (uint32_t i = 0; i < kVectors; ++i) {
      if (i < count) loaded[i] = __ldg(next_ + i);
    }
    for (uint32_t i = 0; i < kVectors; ++i) {
      if (i >= count) continue;
      const uint32_t index = (fetched_ / 32 + 4 * i) % kRingWords * kThreads;
      uint32_t* const to = ring_ + index;
      to[0] = SwapBytes(loaded[i].x);
      to[kThreads] = SwapBytes(loaded[i].y);
      to[size_t{2} * kThreads] = SwapBytes(loaded[i].z);
      to[size_t{3} * kThreads] = SwapBytes(loaded[i].w);
    }
    next_ += count;
    fetched_ += 128 * count;
  }

  // Whether Take may be called without another Fetch.
  __device__ bool HasData() const { return position_ < fetched_ - 64; }

  // Passes the next 32 bits to `find`, moves past the symbol that it returns, and returns that.
  // `value` becomes the symbol's value, or zero if it has none.
  template <typename Find>
  __device__ uint32_t Take(Find find, int& value) {
    const uint32_t third = Word(2);  // This load overlaps the lookup.
    const uint32_t bits = __funnelshift_l(second_, first_, position_);
    const uint32_t symbol = find(bits);
    const uint32_t before = position_;
    position_ += BitsOf(symbol);
    const bool is_in_next_word = ((before ^ position_) & 32) != 0;
    first_ = is_in_next_word ? second_ : first_;
    second_ = is_in_next_word ? third : second_;

    // Funnel shifts use only the lowest five bits of their count, so the fields need no masks. A
    // value of n bits that starts with a zero stands for itself less 2^n - 1.
    const uint32_t field = __funnelshift_l(0, bits, symbol - symbol / 32);
    const auto sign = static_cast<uint32_t>(static_cast<int32_t>(~field) >> 31);
    value = static_cast<int>(__funnelshift_l(field, sign, symbol / 32) - sign);
    return symbol;
  }

 private:
  __device__ static uint32_t SwapBytes(uint32_t word) { return __byte_perm(word, 0, 0x0123); }
  __device__ uint32_t Word(uint32_t ahead) const {
    const uint32_t index = (position_ / 32 + ahead) % kRingWords * kThreads;
    return ring_[index];
  }

  const uint4* next_;
  uint32_t* ring_;
  uint32_t position_;  // This and `fetched_` count bits from the start of the run's first vector.
  uint32_t fetched_ = 0;
  uint32_t first_;  // This is the word that the position is in.
  uint32_t second_;
};

// Finds the symbol that starts with 16 bits, without a lookup table.
__device__ inline uint32_t Search(const Shared& shared, const Code& code, uint32_t start) {
  uint32_t length = 1;
  for (uint32_t half = 8; half > 0; half /= 2) {
    if (start >= code.ends[length + half - 2]) length += half;
  }
  if (start >= code.ends[15]) return PackSymbol(16, 0, kEndOfBlockStep);
  const uint32_t meaning = reinterpret_cast<const uint8_t*>(
      shared.tables)[code.places[length - 1] + static_cast<int>(start >> (16 - length))];
  const uint32_t size = meaning & 15;
  return PackSymbol(length + size, size,
                    size != 0 || meaning == 0xF0 ? meaning / 16 + 1 : kEndOfBlockStep);
}

__device__ inline void BuildCode(const Shared& shared, int at, Code& code) {
  const uint8_t* const counts = reinterpret_cast<const uint8_t*>(shared.tables) + at;
  int place = at + 16;
  int next = 0;
  for (int n = 0; n < 16; ++n, next *= 2) {
    code.places[n] = place - next;
    place += counts[n];
    next += counts[n];
    code.ends[n] = next << (15 - n);
  }
}

// All threads of the tile must call this.
__device__ inline void BuildTables(const RunsJob& job, Shared& shared) {
  const auto thread = static_cast<int>(threadIdx.x);
  const TableLayout& layout = job.table_layout;
  for (int i = thread; 16 * i < layout.bytes; i += kThreads)
    shared.tables[i] = reinterpret_cast<const uint4*>(job.tables)[i];
  for (int row = 0; row < 8; ++row) shared.blocks[thread][row] = uint4{};
  __syncthreads();

  static_assert(kThreads == 64, "each thread takes one coefficient");
  const int place = Unzigzag(thread);
  for (int c = 0; c < job.components; ++c) {
    const uint32_t quantiser = reinterpret_cast<const uint16_t*>(shared.tables)[64 * c + place];
    shared.coefficients[c][thread] = quantiser | 2 * place << 16;
  }
  if (thread < 2 * job.components && layout.codes_of[thread / 2] == thread / 2)
    BuildCode(shared, layout.code_at[thread], shared.codes[thread]);
  __syncthreads();

  for (int c = 0; c < job.components; ++c) {
    if (layout.codes_of[c] != c) continue;
    for (int i = thread; i < kLookupEntries; i += kThreads) {
      const bool is_short = i < kShortEntries;
      const uint32_t symbol =
          Search(shared, shared.codes[2 * c + 1],
                 is_short ? i << (16 - kShortBits) : i - kShortEntries + kFirstLongStart);
      const bool is_known = !is_short || BitsOf(symbol) - SizeOf(symbol) <= kShortBits;
      shared.lookups[c][i] = is_known ? symbol : 0;
    }
  }
  __syncthreads();
}

// Decodes and dequantises the next block into the thread's own, which is all zeros. Returns whether
// any coefficient lies below the first row.
__device__ inline bool DecodeBlock(Shared& shared, int component, int codes, BitReader& reader,
                                   int& dc) {
  auto* const block = reinterpret_cast<uint8_t*>(shared.blocks[threadIdx.x]);
  const uint32_t* const coefficients = shared.coefficients[component];
  // Only the product's lower 16 bits count, and the offset does not change those.
  const auto store = [&](uint32_t coefficient, int value) {
    *reinterpret_cast<int16_t*>(block + (coefficient >> 16)) =
        static_cast<int16_t>(value * coefficient);
  };
  const auto find_dc = [&](uint32_t bits) {
    const auto dc_code = 2 * codes;
    return Search(shared, shared.codes[dc_code], bits >> 16);
  };
  const auto find_ac = [&](uint32_t bits) {
    // The second index is the greater one exactly in the table's second part.
    const auto by_short = static_cast<int>(bits >> (32 - kShortBits));
    const int by_long = static_cast<int>(bits >> 16) + (kShortEntries - kFirstLongStart);
    const uint32_t symbol = shared.lookups[codes][by_short > by_long ? by_short : by_long];
    return symbol != 0 ? symbol : Search(shared, shared.codes[2 * codes + 1], bits >> 16);
  };

  int value = 0;
  reader.Fetch();
  reader.Take(find_dc, value);
  store(coefficients[0], dc += value);

  uint32_t used = 0;
  for (uint32_t k = 0;; reader.Fetch()) {
    // The end of a block stores a zero in the last place, so this loop needs no branch for it.
    do {
      k += StepOf(reader.Take(find_ac, value));
      k = k < 63 ? k : 63;
      const uint32_t coefficient = coefficients[k];
      store(coefficient, value);
      if (value != 0) used |= coefficient;
    } while (k < 63 && reader.HasData());
    if (k == 63) return used >> 16 >= sizeof(uint4);
  }
}

// Transforms the warp's 32 blocks, stores those that are wanted, and leaves all of them as zeros.
__device__ inline void TransformBlocks(Shared& shared, uint8_t* to) {
  // This is the thread's column in the first pass, and its row in the second.
  const auto line = static_cast<int>(threadIdx.x % 8);
  const auto first = static_cast<int>(threadIdx.x / kWarp * kWarp + threadIdx.x % kWarp / 8);
  int v[8];
  for (int i = 0; i < 8; ++i) {
    const uint32_t target = shared.targets[first + 4 * i];
    if (target == kNotWanted) continue;
    int16_t* const column = reinterpret_cast<int16_t*>(shared.blocks[first + 4 * i]) + line;
    for (size_t y = 0; y < 8; ++y) v[y] = column[8 * y];
    // With nothing below the first row libjpeg-turbo only shifts, which wraps and does not clamp.
    if ((target & kOnlyFirstRow) != 0) v[0] = static_cast<int16_t>(v[0] * 4) >> 2;
    Transform<kColumnShift, ScalarMath>(v);
    for (size_t y = 0; y < 8; ++y) column[8 * y] = static_cast<int16_t>(v[y]);
  }
  __syncwarp();
  for (int i = 0; i < 8; ++i) {
    const uint32_t target = shared.targets[first + 4 * i];
    const uint4 row = shared.blocks[first + 4 * i][line];
    shared.blocks[first + 4 * i][line] = uint4{};
    if (target == kNotWanted) continue;
    const uint32_t pairs[4] = {row.x, row.y, row.z, row.w};
    for (int x = 0; x < 8; ++x) v[x] = static_cast<int16_t>(pairs[x / 2] >> x % 2 * 16);
    Transform<kRowShift, ScalarMath>(v);
    uint32_t words[2] = {};
    for (int x = 0; x < 8; ++x)
      words[x / 4] |= static_cast<uint32_t>(Clamp(v[x] + 128, 0, 255)) << x % 4 * 8;
    reinterpret_cast<uint2*>(to)[size_t{target & ~kOnlyFirstRow} * 8 + line] =
        uint2{words[0], words[1]};
  }
}

}  // namespace runs_kernel

__device__ inline void RunTile(const RunsJob& job, uint32_t tile) {
  using namespace runs_kernel;
  __shared__ Shared shared;
  BuildTables(job, shared);

  const uint32_t number = tile * kThreads + threadIdx.x;
  if (number / kWarp * kWarp >= job.run_count) return;
  // A thread without a run still transforms the blocks of others.
  const bool has_run = number < job.run_count;
  const Run run = job.runs[has_run ? number : job.run_count - 1];
  const int mcu_blocks = job.mcu_blocks;
  const int first_wanted = run.skipped * mcu_blocks;
  const int end = has_run ? first_wanted + run.wanted * mcu_blocks : 0;
  const uint32_t first_target = (run.y * job.mcus_across + run.x) * mcu_blocks;
  const int last_luma = mcu_blocks - job.components;
  BitReader reader(job.coded, run.start, &shared.rings[0][threadIdx.x]);
  // These are three variables, since an array that is indexed by the component would lie in local
  // memory.
  int luma_dc = run.dc[0];
  int blue_dc = run.dc[1];
  int red_dc = run.dc[2];

  for (int round = 0, in_mcu = 0; round < job.segment_blocks; ++round) {
    const int c = in_mcu > last_luma ? in_mcu - last_luma : 0;
    if (++in_mcu == mcu_blocks) in_mcu = 0;
    uint32_t target = kNotWanted;
    if (round < end) {
      int dc = c == 0 ? luma_dc : c == 1 ? blue_dc : red_dc;
      const bool has_lower_rows = DecodeBlock(shared, c, job.table_layout.codes_of[c], reader, dc);
      luma_dc = c == 0 ? dc : luma_dc;
      blue_dc = c == 1 ? dc : blue_dc;
      red_dc = c == 2 ? dc : red_dc;
      if (round >= first_wanted)
        target = (first_target + round - first_wanted) | (has_lower_rows ? 0 : kOnlyFirstRow);
    }
    shared.targets[threadIdx.x] = target;
    __syncwarp();
    TransformBlocks(shared, job.blocks);
    __syncwarp();
  }
}

}  // namespace feedline::engine::jpeg
