// Keyed randomness. What these produce for a given key is part of the stored formats.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace feedline::engine {

// Hashes a purpose and some numbers into a key.
uint64_t MakeKey(std::string_view purpose, std::initializer_list<int64_t> numbers);

// Yields the random draws of one key at one position of one epoch. The generator is Philox4x32-10
// in counter mode.
class RandomStream {
 public:
  RandomStream(uint64_t key, int64_t epoch, int64_t position);

  uint64_t Bits();
  // Returns a number in [0, 1).
  double Uniform();
  double Uniform(double low, double high) { return low + (high - low) * Uniform(); }
  // Returns an integer in [0, bound).
  int64_t Below(int64_t bound);
  // Returns a normally distributed number with mean 0 and standard deviation 1.
  double Normal();

  // These two return Philox's key and counter, for code that computes many blocks at once.
  std::array<uint32_t, 2> key() const { return key_; }
  std::array<uint32_t, 4> counter() const { return counter_; }

 private:
  std::array<uint32_t, 2> key_;
  std::array<uint32_t, 4> counter_;
  uint64_t spare_ = 0;
  bool has_spare_ = false;
};

// A permutation of [0, size) that is computed per element, so it costs no memory and any position
// is reached in constant time: a Feistel network, walked until it lands inside the range.
class Permutation {
 public:
  Permutation(int64_t size, int64_t seed, int64_t epoch);
  int64_t operator()(int64_t position) const;

 private:
  uint64_t size_;
  int half_bits_;
  std::array<uint64_t, 8> round_keys_{};
};

}  // namespace feedline::engine
