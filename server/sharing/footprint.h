#pragma once

#include <array>
#include <cstdint>

namespace feedline::engine {

inline constexpr int kHost = 0;
inline constexpr int kGpu = 1;
// Holds the bytes that something takes on the host and on the GPU, indexed by kHost and kGpu.
using Footprint = std::array<int64_t, 2>;

}  // namespace feedline::engine
