#include "core/host.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <thread>
#include <vector>

namespace bolide {
namespace {

// A made-up /proc and /sys, of a machine with 1,000 KiB of which 800 are available.
class Host : public testing::Test {
 protected:
  Host() { write("proc/meminfo", "MemTotal:   1000 kB\nMemFree:  100 kB\nMemAvailable:    800 kB"); }
  ~Host() override { std::filesystem::remove_all(root); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text << "\n";
  }

  void expect_memory(std::int64_t total, std::int64_t available) const {
    EXPECT_EQ(host_memory(root).total_bytes, total);
    EXPECT_EQ(host_memory(root).available_bytes, available);
  }

  static std::vector<int> allowed_processors() {
    cpu_set_t mask;
    sched_getaffinity(0, sizeof(mask), &mask);
    std::vector<int> processors;
    for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
      if (CPU_ISSET(processor, &mask)) processors.push_back(processor);
    }
    return processors;
  }

  const std::filesystem::path root = testing::TempDir() + "bolide-host-" + std::to_string(getpid());
};

TEST_F(Host, HasTheWholeMachineWithoutLimits) {
  write("proc/self/cgroup", "0::/");
  write("sys/fs/cgroup/cpu.max", "max 100000");
  write("sys/fs/cgroup/memory.max", "max");
  EXPECT_EQ(usable_cores(root), std::ssize(allowed_processors()));
  expect_memory(1'024'000, 819'200);
}

TEST_F(Host, ObeysTheLimitsOfAnAncestorInCgroupV2) {
  write("proc/self/cgroup", "0::/pod/app");
  write("sys/fs/cgroup/pod/app/cpu.max", "max 100000");
  write("sys/fs/cgroup/pod/cpu.max", "50000 100000");
  write("sys/fs/cgroup/pod/memory.max", "5000");
  write("sys/fs/cgroup/pod/memory.current", "4000");
  write("sys/fs/cgroup/pod/memory.stat", "anon 2500\ninactive_file 1000\nactive_file 500");
  EXPECT_EQ(usable_cores(root), 1);
  expect_memory(5000, 2500);
}

TEST_F(Host, ObeysCgroupV1) {
  write("proc/self/cgroup", "5:cpuset:/x\n4:memory:/docker/1\n3:cpu,cpuacct:/docker/1");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(usable_cores(root), std::ssize(allowed_processors()));
  expect_memory(1'024'000, 819'200);

  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "4000");
  write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 1000");
  EXPECT_EQ(usable_cores(root), 1);
  expect_memory(5000, 2000);
}

TEST_F(Host, CountsTheThreadsOfACoreOnce) {
  for (const int processor : allowed_processors()) {
    write("sys/devices/system/cpu/cpu" + std::to_string(processor) + "/topology/thread_siblings_list", "0-1023");
  }
  EXPECT_EQ(usable_cores(root), 1);
}

TEST_F(Host, ObeysAffinity) {
  std::jthread([] {
    cpu_set_t mask = {};
    CPU_SET(sched_getcpu(), &mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof(mask), &mask), 0);
    EXPECT_EQ(usable_cores(), 1);
  }).join();
}

}  // namespace
}  // namespace bolide
