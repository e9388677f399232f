#pragma once

#include <cstdint>
#include <random>

namespace feedline {

// Returns a random number that is never 0.
inline uint64_t RandomId() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(1)(device);
}

}  // namespace feedline
