#include "core/base/machine.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace feedline::engine {
namespace {

// Each test writes the files of /proc and /sys that its machine would have.
class MachineTest : public ::testing::Test {
 protected:
  static constexpr size_t kMebibyte = size_t{1} << 20;

  void TearDown() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) const {
    const std::filesystem::path file = root_ + path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::app) << text << '\n';
  }
  void Mount(const std::string& subtree, const std::string& place, const std::string& type,
             const std::string& options) const {
    Write("/proc/self/mountinfo",
          "30 20 0:25 " + subtree + " " + place + " rw shared:4 - " + type + " cgroup " + options);
  }
  int Cores() const { return AvailableCores(root_); }
  size_t Memory() const { return AvailableMemory(root_); }

 private:
  const std::string root_ = ::testing::TempDir() + "feedline-machine-" + std::to_string(getpid());
};

TEST_F(MachineTest, WithoutCgroupsAllMemoryIsAvailable) {
  EXPECT_EQ(Memory(), sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

TEST_F(MachineTest, Version1LimitsCountAtAnyDepth) {
  Write("/proc/self/cgroup", "5:cpuset:/other\n4:memory:/slurm/uid_7/job_9/step_0");
  Write("/proc/self/cgroup", "3:cpu,cpuacct:/slurm/uid_7/job_9\n0::/");
  Mount("/", "/sys/fs/cgroup/memory", "cgroup", "rw,memory");
  Mount("/", "/sys/fs/cgroup/cpu,cpuacct", "cgroup", "rw,cpu,cpuacct");
  const std::string user = "/sys/fs/cgroup/memory/slurm/uid_7";
  Write(user + "/job_9/step_0/memory.limit_in_bytes", "9223372036854771712");
  Write(user + "/job_9/memory.limit_in_bytes", "104857600");
  Write(user + "/job_8/memory.limit_in_bytes", "1048576");
  EXPECT_EQ(Memory(), 100 * kMebibyte);
  Write("/sys/fs/cgroup/cpu,cpuacct/slurm/uid_7/cpu.cfs_quota_us", "50000");
  Write("/sys/fs/cgroup/cpu,cpuacct/slurm/uid_7/cpu.cfs_period_us", "100000");
  EXPECT_EQ(Cores(), 1);
}

TEST_F(MachineTest, AVersion1ContainerSeesItsOwnAndItsHiddenAncestorsLimits) {
  Write("/proc/self/cgroup", "4:memory:/pods/7/app");
  Mount("/pods/7/app", "/sys/fs/cgroup/memory", "cgroup", "rw,memory");
  Write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "104857600");
  EXPECT_EQ(Memory(), 100 * kMebibyte);
  Write("/sys/fs/cgroup/memory/memory.stat", "cache 0\nhierarchical_memory_limit 52428800");
  EXPECT_EQ(Memory(), 50 * kMebibyte);
}

TEST_F(MachineTest, Version2LimitsCountAtAnyDepthAndMountPoint) {
  const int all_cores = Cores();
  Write("/proc/self/cgroup", "0::/jobs/a:b/task");
  Mount("/", "/my\\040groups", "cgroup2", "rw");
  Write("/my groups/jobs/a:b/task/memory.max", "max");
  Write("/my groups/jobs/a:b/task/cpu.max", "max 100000");
  Write("/my groups/jobs/memory.max", "104857600");
  EXPECT_EQ(Memory(), 100 * kMebibyte);
  EXPECT_EQ(Cores(), all_cores);
  Write("/my groups/jobs/a:b/memory.high", "52428800");
  Write("/my groups/jobs/cpu.max", "100000 100000");
  EXPECT_EQ(Memory(), 50 * kMebibyte);
  EXPECT_EQ(Cores(), 1);
}

TEST_F(MachineTest, AnotherCgroupsMountDoesNotCount) {
  const size_t all = Memory();
  Write("/proc/self/cgroup", "0::/ours");
  Mount("/theirs", "/watched", "cgroup2", "rw");
  Write("/watched/memory.max", "1048576");
  EXPECT_EQ(Memory(), all);
}

TEST_F(MachineTest, TheDefaultMemoryLimitGrowsWithTheMachine) {
  constexpr size_t kGibibyte = size_t{1} << 30;
  EXPECT_EQ(DefaultMemoryLimit(kGibibyte), 256 * kMebibyte);
  EXPECT_EQ(DefaultMemoryLimit(8 * kGibibyte), 2 * kGibibyte);
  EXPECT_EQ(DefaultMemoryLimit(9 * kGibibyte), 2 * kGibibyte);
  EXPECT_EQ(DefaultMemoryLimit(1000 * kGibibyte), 200 * kGibibyte);
}

}  // namespace
}  // namespace feedline::engine
