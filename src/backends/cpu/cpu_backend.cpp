#include "backends/cpu/cpu_backend.h"

#include <algorithm>

#include "backends/cpu/cpu_device.h"
#include "backends/cpu/reference/reference.h"
#include "backends/cpu/simd/tactics.h"
#include "core/error.h"
#include "core/host.h"

namespace bolide::cpu {
namespace {

struct Build {
  InstructionSet set;
  simd::Routines (*routines)();
};

// Those that this processor can run, best last.
std::vector<Build> usable_builds() {
  std::vector<Build> builds = {{InstructionSet::portable, simd::portable_routines}};
#ifdef __x86_64__
  __builtin_cpu_init();
  // Every processor with the first two also has F16C.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return builds;
  builds.push_back({InstructionSet::avx2, simd::avx2_routines});
  if (__builtin_cpu_supports("avxvnni")) builds.push_back({InstructionSet::avx2_vnni, simd::avx2_vnni_routines});
  if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512vl")) {
    return builds;
  }
  builds.push_back({InstructionSet::avx512, simd::avx512_routines});
  if (!__builtin_cpu_supports("avx512vnni")) return builds;
  builds.push_back({InstructionSet::avx512_vnni, simd::avx512_vnni_routines});
  if (__builtin_cpu_supports("avx512bf16")) builds.push_back({InstructionSet::avx512_bf16, simd::avx512_bf16_routines});
#endif
  return builds;
}

}  // namespace

std::string_view name_of(InstructionSet set) {
  constexpr std::string_view kNames[] = {"portable", "avx2", "avx2_vnni", "avx512", "avx512_vnni", "avx512_bf16"};
  return kNames[static_cast<int>(set)];
}

std::vector<InstructionSet> instruction_sets() {
  std::vector<InstructionSet> sets;
  for (const Build& build : usable_builds()) sets.push_back(build.set);
  return sets;
}

const Target& target() { return simd::target(); }

DeviceInfo describe() {
  const HostMemory memory = host_memory();
  return {
      .kind = "cpu", .name = processor_name(), .total_bytes = memory.total_bytes, .free_bytes = memory.available_bytes};
}

std::unique_ptr<Device> open_device(const DeviceOptions& options) {
  const std::vector<Build> builds = usable_builds();
  const InstructionSet best = builds.back().set, wanted = options.instruction_set.value_or(best);
  const auto build = std::ranges::find(builds, wanted, &Build::set);
  if (build == builds.end()) {
    fail(ErrorCode::unsupported, "this processor lacks {}; the most that it has is {}", name_of(wanted), name_of(best));
  }
  return std::make_unique<CpuDevice>(target(), build->routines(), options.threads ? *options.threads : usable_cores());
}

std::unique_ptr<Device> open_reference_device() {
  return std::make_unique<CpuDevice>(reference::target(), simd::portable_routines(), usable_cores());
}

}  // namespace bolide::cpu
