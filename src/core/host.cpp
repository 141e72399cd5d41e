#include "core/host.h"

#include <fmt/core.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "core/portable.h"

namespace bolide {
namespace {

using Path = std::filesystem::path;

// What follows `key` and its separator on the first line that begins with it; empty if there is none.
std::string field_of(const Path& path, std::string_view key = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return line.substr(std::min(line.find_first_not_of(" \t:", key.size()), line.size()));
  }
  return {};
}

// A cgroup spells "no limit" as "max" or -1.
std::optional<std::int64_t> amount_in(std::string_view text) {
  std::int64_t value = -1;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value < 0 ? std::nullopt : std::optional(value);
}

// The folders whose limits bind this process: its cgroup's and every ancestor's, in versions 1 and 2.
std::vector<Path> cgroup_folders(const Path& root, std::string_view controller) {
  std::vector<Path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string number, controllers, group;
       std::getline(file, number, ':') && std::getline(file, controllers, ':') && std::getline(file, group);) {
    const bool listed = fmt::format(",{},", controllers).find(fmt::format(",{},", controller)) != std::string::npos;
    if (!listed && !controllers.empty()) continue;
    folders.push_back(root / "sys/fs/cgroup" / (listed ? controller : ""));
    for (const Path& part : Path(group).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

// Two threads of one core share its vector units, so they count once.
std::int64_t physical_cores(const Path& root) {
  constexpr int kMostProcessors = 8192;
  cpu_set_t mask[kMostProcessors / CPU_SETSIZE] = {};
  sched_getaffinity(0, sizeof(mask), mask);
  std::set<std::int64_t> cores;
  for (int processor = 0; processor < kMostProcessors; ++processor) {
    if (!CPU_ISSET_S(processor, sizeof(mask), mask)) continue;
    const Path siblings = root / fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", processor);
    cores.insert(amount_in(field_of(siblings)).value_or(processor));
  }
  return std::ssize(cores);
}

}  // namespace

int usable_cores(const Path& root) {
  std::int64_t cores = physical_cores(root);
  const auto limit = [&](std::string_view quota_text, std::string_view period_text) {
    const auto quota = amount_in(quota_text), period = amount_in(period_text);
    if (quota && period > 0) cores = std::min(cores, divide_up(*quota, *period));
  };
  for (const Path& folder : cgroup_folders(root, "cpu")) {
    const std::string both = field_of(folder / "cpu.max");
    limit(both, both.substr(both.find(' ') + 1));
    limit(field_of(folder / "cpu.cfs_quota_us"), field_of(folder / "cpu.cfs_period_us"));
  }
  return static_cast<int>(std::max<std::int64_t>(cores, 1));
}

HostMemory host_memory(const Path& root) {
  const auto amount = [](const Path& path, std::string_view key = "") {
    return amount_in(field_of(path, key)).value_or(0);
  };
  HostMemory memory{.total_bytes = amount(root / "proc/meminfo", "MemTotal:") * 1024,
                    .available_bytes = amount(root / "proc/meminfo", "MemAvailable:") * 1024};
  for (const Path& folder : cgroup_folders(root, "memory")) {
    const auto limit = [&](const char* limit_file, const char* usage_file, const std::string& prefix) {
      const auto most = amount_in(field_of(folder / limit_file));
      if (!most) return;
      const std::int64_t cached = amount(folder / "memory.stat", prefix + "active_file ") +
                                  amount(folder / "memory.stat", prefix + "inactive_file ");
      const std::int64_t used = std::clamp<std::int64_t>(amount(folder / usage_file) - cached, 0, *most);
      memory.total_bytes = std::min(memory.total_bytes, *most);
      memory.available_bytes = std::min(memory.available_bytes, *most - used);
    };
    limit("memory.max", "memory.current", "");
    limit("memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
  }
  return memory;
}

std::int64_t peak_resident_bytes() {
  // getrusage also counts the process that started this one, but sandboxed kernels have nothing better.
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return amount_in(field_of("/proc/self/status", "VmHWM:")).value_or(usage.ru_maxrss) * 1024;
}

std::string processor_name(const Path& root) {
  const std::string name = field_of(root / "proc/cpuinfo", "model name");
  return name.empty() ? "CPU" : name;
}

}  // namespace bolide
