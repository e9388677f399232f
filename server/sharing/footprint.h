#pragma once

#include <array>
#include <cstdint>

namespace feedline::engine {

inline constexpr int kHost = 0;
inline constexpr int kGpu = 1;
// The bytes that something takes on each of those two.
using Footprint = std::array<int64_t, 2>;

}  // namespace feedline::engine
