#pragma once

#include <string>

namespace feedline::engine {

// Returns Highway's name for the instruction set that the CPU kernels run on, such as "AVX2".
std::string SimdTargetName();

}  // namespace feedline::engine
