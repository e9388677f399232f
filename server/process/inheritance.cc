#include "server/process/inheritance.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "core/base/machine.h"
#include "server/process/cluster_job.h"

#include "common/old_glibc.h"

namespace feedline::engine {
namespace {

struct ResourceLimit {
  decltype(RLIMIT_CPU) resource;
  const char* words;
  // Any limit of this size or more is as good as none. Terminals and services differ above it.
  rlim_t ample = RLIM_INFINITY;
};

constexpr std::array<ResourceLimit, 6> kResourceLimits = {{
    {RLIMIT_CPU, "CPU time (ulimit -t)"},
    {RLIMIT_FSIZE, "room in a file (ulimit -f)"},
    {RLIMIT_AS, "address space (ulimit -v)"},
    {RLIMIT_DATA, "room for data (ulimit -d)"},
    {RLIMIT_NOFILE, "room for open files (ulimit -n)", 4096},
    {RLIMIT_NPROC, "room for threads (ulimit -u)", 4096},
}};

void WidenAffinity() {
  cpu_set_t inherited;
  if (sched_getaffinity(0, sizeof(inherited), &inherited) != 0) return;
  // The kernel narrows a full mask to the cores of the process's cpuset.
  cpu_set_t permitted;
  std::memset(&permitted, 0xff, sizeof(permitted));
  if (sched_setaffinity(0, sizeof(permitted), &permitted) != 0) return;
  sched_getaffinity(0, sizeof(permitted), &permitted);
  cpu_set_t cores = ClusterJobCores(permitted);
  CPU_OR(&cores, &cores, &inherited);
  sched_setaffinity(0, sizeof(cores), &cores);
}

// Only a privileged process can lower its niceness or leave SCHED_IDLE, so these calls may fail.
void ResetPriorities() {
  setpriority(PRIO_PROCESS, 0, 0);
  const sched_param ordinary{};
  sched_setscheduler(0, SCHED_OTHER, &ordinary);
  constexpr int kIoPriorityOfProcess = 1;
  syscall(SYS_ioprio_set, kIoPriorityOfProcess, 0, 0);
}

}  // namespace

void DropDescriptorsAndVariables() {
  closefrom(STDERR_FILENO + 1);
  unsetenv("NOTIFY_SOCKET");  // That socket belongs to the client's own systemd service.
  // The variable stays if it names a MIG instance, which can be reached in no other way.
  const char* gpus = std::getenv("CUDA_VISIBLE_DEVICES");
  if (gpus != nullptr && std::strstr(gpus, "MIG") == nullptr) unsetenv("CUDA_VISIBLE_DEVICES");
}

void DropRestrictions() {
  WidenAffinity();
  ResetPriorities();
  constexpr int kDefaultNumaPolicy = 0;
  syscall(SYS_set_mempolicy, kDefaultNumaPolicy, nullptr, 0);
  for (const ResourceLimit& entry : kResourceLimits) {
    if (rlimit limit{}; getrlimit(entry.resource, &limit) == 0) {
      limit.rlim_cur = limit.rlim_max;
      setrlimit(entry.resource, &limit);
    }
  }
}

std::map<std::string, size_t> MeasureAllowances() {
  const int niceness = std::max(getpriority(PRIO_PROCESS, 0), 0);
  std::map<std::string, size_t> allowances = {
      {"priority (nice)", sched_getscheduler(0) == SCHED_IDLE ? 0 : PRIO_MAX - niceness},
      {"of the machine's cores", AvailableCores()},
      {"memory in its cgroup", AvailableMemory()}};
  for (const ResourceLimit& entry : kResourceLimits) {
    if (rlimit limit{}; getrlimit(entry.resource, &limit) == 0)
      allowances[entry.words] = std::min(limit.rlim_cur, entry.ample);
  }
  return allowances;
}

}  // namespace feedline::engine
