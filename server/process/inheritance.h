// Gives up what the process inherited from its starter. Call these before any thread exists.
#pragma once

#include <map>
#include <string>

namespace feedline::engine {

// Closes the descriptors that the starter left open, and forgets its choice of GPUs: one daemon
// serves all of a user's trainers.
void DropDescriptorsAndVariables();

// Widens the CPU affinity to all the job's cores, and resets the priorities, the NUMA policy and
// the soft resource limits, as far as the kernel allows.
void DropRestrictions();

// Returns what the process may use now, keyed by words that fit into "it has less ...". A larger
// number always means more.
std::map<std::string, size_t> MeasureAllowances();

}  // namespace feedline::engine
