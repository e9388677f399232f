#include "core/order/random.h"

#include <Random123/philox.h>
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace feedline::engine {
namespace {

static_assert(std::endian::native == std::endian::little, "keys hash integers as stored");

// This is the finaliser of SplitMix64.
uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace

uint64_t MakeKey(std::string_view purpose, std::initializer_list<int64_t> numbers) {
  return XXH3_64bits_withSeed(numbers.begin(), numbers.size() * sizeof(int64_t),
                              XXH3_64bits(purpose.data(), purpose.size()));
}

RandomStream::RandomStream(uint64_t key, int64_t epoch, int64_t position)
    : key_{static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32)},
      counter_{0, static_cast<uint32_t>(epoch), static_cast<uint32_t>(position),
               static_cast<uint32_t>(position >> 32)} {}

uint64_t RandomStream::Bits() {
  has_spare_ = !has_spare_;
  if (!has_spare_) return spare_;
  const r123::Philox4x32::ctr_type block = r123::Philox4x32()(
      {{counter_[0]++, counter_[1], counter_[2], counter_[3]}}, {{key_[0], key_[1]}});
  spare_ = uint64_t{block[3]} << 32 | block[2];
  return uint64_t{block[1]} << 32 | block[0];
}

double RandomStream::Uniform() { return static_cast<double>(Bits() >> 11) * 0x1p-53; }

int64_t RandomStream::Below(int64_t bound) {
  return static_cast<int64_t>(static_cast<__uint128_t>(Bits()) * bound >> 64);
}

double RandomStream::Normal() {
  const double radius = std::sqrt(-2 * std::log(1 - Uniform()));
  return radius * std::cos(2 * std::numbers::pi * Uniform());
}

Permutation::Permutation(int64_t size, int64_t seed, int64_t epoch)
    // Halves narrower than four bits would reach too few of a small set's permutations.
    : size_(size), half_bits_(std::max(4, static_cast<int>(std::bit_width(size_ - 1) + 1) / 2)) {
  RandomStream random(MakeKey("order", {seed, epoch}), 0, 0);
  for (uint64_t& key : round_keys_) key = random.Bits();
}

int64_t Permutation::operator()(int64_t position) const {
  const uint64_t mask = (uint64_t{1} << half_bits_) - 1;
  uint64_t x = position;
  do {
    uint64_t left = x >> half_bits_;
    uint64_t right = x & mask;
    for (const uint64_t key : round_keys_) {
      // The rounds use addition, because XOR could make only even permutations.
      const uint64_t next = (left + Mix(right ^ key)) & mask;
      left = right;
      right = next;
    }
    x = left << half_bits_ | right;
  } while (x >= size_);
  return static_cast<int64_t>(x);
}

}  // namespace feedline::engine
