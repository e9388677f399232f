#include "server/process/cluster_job.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <utility>

namespace feedline::engine {
namespace {

// Returns the entries of the environment that name the job. The elements of an LSF array share one
// LSB_JOBID.
std::set<std::string> JobVariables() {
  std::set<std::string> entries;
  for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "LSB_JOBINDEX"}) {
    if (const char* value = std::getenv(name); value != nullptr && *value != 0)
      entries.insert(absl::StrCat(name, "=", value));
  }
  return entries;
}

bool IsInJob(const std::filesystem::path& process, std::set<std::string> variables) {
  struct stat info {};
  if (stat(process.c_str(), &info) != 0 || info.st_uid != geteuid()) return false;
  std::ifstream environment(process / "environ");
  for (std::string entry; !variables.empty() && std::getline(environment, entry, '\0');)
    variables.erase(entry);
  return variables.empty();
}

// Returns 0 if the variable does not hold a number.
size_t NumberIn(const char* variable) {
  const char* const text = std::getenv(variable);
  uint32_t number = 0;
  return text != nullptr && absl::SimpleAtoi(text, &number) ? number : 0;
}

}  // namespace

std::string ClusterJobName() { return absl::StrJoin(JobVariables(), " "); }

size_t ClusterJobMemory() {
  size_t mebibytes = NumberIn("SLURM_MEM_PER_NODE");
  if (mebibytes == 0) mebibytes = NumberIn("SLURM_MEM_PER_CPU") * NumberIn("SLURM_CPUS_ON_NODE");
  return mebibytes == 0 ? SIZE_MAX : mebibytes << 20;
}

cpu_set_t ClusterJobCores(const cpu_set_t& permitted) {
  const std::set<std::string> variables = JobVariables();
  const bool has_all =
      std::cmp_greater_equal(NumberIn("SLURM_CPUS_ON_NODE"), CPU_COUNT(&permitted));
  if (variables.empty() || has_all) return permitted;
  // A scheduler may divide a machine by affinity alone, and then `permitted` includes the cores of
  // other jobs. The job's cores are those on which any of its processes may run.
  cpu_set_t cores;
  CPU_ZERO(&cores);
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; entry != end;
       entry.increment(error)) {
    pid_t pid = 0;
    cpu_set_t theirs;
    if (absl::SimpleAtoi(entry->path().filename().string(), &pid) && pid != getpid() &&
        IsInJob(entry->path(), variables) && sched_getaffinity(pid, sizeof(theirs), &theirs) == 0) {
      CPU_OR(&cores, &cores, &theirs);
    }
  }
  return cores;
}

}  // namespace feedline::engine
