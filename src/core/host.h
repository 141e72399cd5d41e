// What this process may use of the machine, which in a container is less than the machine has.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace bolide {

struct HostMemory {
  std::int64_t total_bytes = 0;
  std::int64_t available_bytes = 0;  // Counts cached files, which the kernel gives up on demand.
};

// `root` is where /proc and /sys are found.

// The physical cores in the affinity mask, or the cgroup's quota if that is less. At least 1.
int usable_cores(const std::filesystem::path& root = "/");

// Within the cgroup's limit.
HostMemory host_memory(const std::filesystem::path& root = "/");

// The most that this program has had resident.
std::int64_t peak_resident_bytes();

std::string processor_name(const std::filesystem::path& root = "/");

}  // namespace bolide
