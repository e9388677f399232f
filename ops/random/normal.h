#pragma once

#include <span>

#include "core/order/random.h"

namespace feedline::engine {

// Sets each element to `mean + deviation * random.Normal()`, computing many at a time. `random`
// must be unused. Before the rounding to float32, the result differs from that formula only in the
// last bits of a double.
void FillNormal(const RandomStream& random, double mean, double deviation, std::span<float> out);

}  // namespace feedline::engine
