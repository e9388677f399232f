// How much of the machine this process may use.
#pragma once

#include <cstddef>

namespace feedline::engine {

// Returns the number of cores in the affinity mask, capped by the cgroup's quota.
int AvailableCores();
// Returns the machine's memory in bytes, capped by the cgroup's limit.
size_t AvailableMemory();

}  // namespace feedline::engine
