// The job of a cluster's scheduler (Slurm, PBS or LSF) that this process belongs to.
#pragma once

#include <sched.h>

#include <string>

namespace feedline::engine {

// Returns a text such as "SLURM_JOB_ID=7", or an empty one outside any job.
std::string ClusterJobName();

// Returns the bytes of memory that Slurm has given the job on this machine, or else SIZE_MAX. Not
// every cluster makes that a cgroup's limit.
size_t ClusterJobMemory();

// Returns the cores that the job has on this machine. `permitted` has those that the kernel would
// let this process use. Outside any job, it returns all of those. The result may lack the cores
// that only this process was given.
cpu_set_t ClusterJobCores(const cpu_set_t& permitted);

}  // namespace feedline::engine
