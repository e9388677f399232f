#include "core/base/machine.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <thread>
#include <vector>

namespace feedline::engine {
namespace {

bool ListsController(const std::string& list, const std::string& controller) {
  return absl::StrContains("," + list + ",", "," + controller + ",");
}

// Returns the process's cgroup in the version 1 hierarchy of `controller`. An empty `controller`
// stands for version 2.
std::optional<std::filesystem::path> OwnCgroup(const std::string& root,
                                               const std::string& controller) {
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 && ListsController(fields[1], controller)) return fields[2];
  }
  return std::nullopt;
}

// /proc/self/mountinfo writes a space in a path as \040.
std::string UnescapeMountPath(const std::string& text) {
  std::string path;
  return absl::CUnescape(text, &path) ? path : text;
}

// Returns the folders of the process's cgroup and of its visible ancestors, in each hierarchy that
// may hold the controller's limits.
std::vector<std::filesystem::path> CgroupFolders(const std::string& root,
                                                 const std::string& controller) {
  std::vector<std::filesystem::path> folders;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // The fields are: id, parent, device, subtree, mount point, ..., type, source and options.
    const std::vector<std::string> fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    const bool is_version_1 = type == "cgroup" && ListsController(fields.back(), controller);
    if (!is_version_1 && type != "cgroup2") continue;
    const auto group = OwnCgroup(root, is_version_1 ? controller : "");
    if (!group) continue;
    // A container often has only its own subtree mounted.
    const std::filesystem::path below = group->lexically_relative(UnescapeMountPath(fields[3]));
    if (!below.empty() && *below.begin() == "..") continue;
    std::filesystem::path folder = root + UnescapeMountPath(fields[4]);
    folders.push_back(folder);
    for (const std::filesystem::path& part : below) folders.push_back(folder /= part);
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

int AvailableCores(const std::string& root) {
  cpu_set_t mask;
  int cores = sched_getaffinity(0, sizeof(mask), &mask) == 0
                  ? CPU_COUNT(&mask)
                  : static_cast<int>(std::thread::hardware_concurrency());
  for (const std::filesystem::path& group : CgroupFolders(root, "cpu")) {
    std::ifstream both(group / "cpu.max");
    ApplyQuota(both, both, cores);
    std::ifstream quota(group / "cpu.cfs_quota_us");
    std::ifstream period(group / "cpu.cfs_period_us");
    ApplyQuota(quota, period, cores);
  }
  return std::max(cores, 1);
}

size_t AvailableMemory(const std::string& root) {
  size_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const std::filesystem::path& group : CgroupFolders(root, "memory")) {
    // Above memory.high the kernel does not kill a process, but slows it to a crawl.
    for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      if (size_t limit = 0; std::ifstream(group / file) >> limit) bytes = std::min(bytes, limit);
    }
    // Version 1 also reports the limits of the ancestors that a container cannot see.
    std::ifstream statistics(group / "memory.stat");
    std::string name;
    for (size_t value = 0; statistics >> name >> value;) {
      if (name == "hierarchical_memory_limit") bytes = std::min(bytes, value);
    }
  }
  return bytes;
}

size_t DefaultMemoryLimit(size_t available) {
  return std::max(std::min(available / 4, size_t{2} << 30), available / 5);
}

}  // namespace feedline::engine
