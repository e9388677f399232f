// How many batches a client has in flight if its pipeline does not say.
#pragma once

#include <cstdint>

#include "server/compile/compile.h"

namespace feedline::engine {

inline constexpr int kMaxDefaultPrefetch = 8;

// A GPU batch passes through reading, uploading, kernels and the client's copy, and each of those
// is kept busy only if several batches are in flight. So a GPU pipeline gets as many as have room
// for their outputs in `gpu_allowance` bytes, from 2 to 8. Every other pipeline gets 2.
int DefaultPrefetch(const CompiledPipeline& pipeline, int64_t gpu_allowance);

}  // namespace feedline::engine
