// How much of the machine this process may use.
#pragma once

#include <cstddef>

namespace feedline::engine {

// The affinity mask, capped by the cgroup's quota.
int AvailableCores();
// In bytes: the machine's, capped by the cgroup's limit.
size_t AvailableMemory();

}  // namespace feedline::engine
