// How much of the machine this process may use. A cgroup's limit counts in version 1 and version 2,
// whether it is set on the process's own cgroup or on an ancestor.
#pragma once

#include <cstddef>
#include <string>

namespace feedline::engine {

// In these two, `root` is the folder that holds /proc and /sys. Only tests give another.

// Returns the number of cores in the affinity mask, capped by the cgroup's quota.
int AvailableCores(const std::string& root = "");
// Returns the machine's memory in bytes, capped by the cgroup's limit.
size_t AvailableMemory(const std::string& root = "");

// Returns the default of --memory-limit for a process that may use `available` bytes. It is a
// quarter of a small machine and a fifth of a large one, and 2 GiB in between.
size_t DefaultMemoryLimit(size_t available);

}  // namespace feedline::engine
