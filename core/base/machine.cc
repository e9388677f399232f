#include "core/base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace feedline::engine {
namespace {

// Returns the folders of the process's cgroup and its ancestors. In cgroup version 2, a limit may
// sit on any of them.
std::vector<std::filesystem::path> OwnGroups() {
  std::vector<std::filesystem::path> folders;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::")) continue;
    std::filesystem::path group = "/sys/fs";
    for (const auto& part : std::filesystem::path("cgroup" + line.substr(3)))
      folders.push_back(group /= part);
  }
  return folders;
}

// Lowers `cores` to the quota of one cgroup. The values "max" and -1 mean no quota, and fail the
// test below.
void ApplyQuota(std::istream& quota_file, std::istream& period_file, int& cores) {
  int64_t quota = 0;
  int64_t period = 0;
  if (quota_file >> quota && period_file >> period && quota > 0 && period > 0) {
    cores = static_cast<int>(std::min<int64_t>(cores, (quota + period - 1) / period));
  }
}

}  // namespace

int AvailableCores() {
  cpu_set_t mask;
  int cores = sched_getaffinity(0, sizeof(mask), &mask) == 0
                  ? CPU_COUNT(&mask)
                  : static_cast<int>(std::thread::hardware_concurrency());
  for (const std::filesystem::path& group : OwnGroups()) {
    std::ifstream limit(group / "cpu.max");
    ApplyQuota(limit, limit, cores);
  }
  // These are the files of cgroup version 1, as a container sees them.
  std::ifstream quota("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  std::ifstream period("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  ApplyQuota(quota, period, cores);
  return std::max(cores, 1);
}

size_t AvailableMemory() {
  size_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const auto apply = [&](const std::filesystem::path& file) {
    if (size_t limit = 0; std::ifstream(file) >> limit) bytes = std::min(bytes, limit);
  };
  for (const std::filesystem::path& group : OwnGroups()) apply(group / "memory.max");
  apply("/sys/fs/cgroup/memory/memory.limit_in_bytes");
  return bytes;
}

}  // namespace feedline::engine
