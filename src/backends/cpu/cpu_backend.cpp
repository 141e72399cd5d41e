#include "backends/cpu/cpu_backend.h"

#include "backends/cpu/cpu_device.h"
#include "backends/cpu/reference/reference.h"
#include "core/host.h"

namespace bolide::cpu {

std::string_view name_of(InstructionSet set) {
  constexpr std::string_view kNames[] = {"portable", "avx2", "avx512", "avx512_bf16"};
  return kNames[static_cast<int>(set)];
}

std::vector<InstructionSet> instruction_sets() { return {InstructionSet::portable}; }

const Target& target() { return reference::target(); }

DeviceInfo describe() {
  const HostMemory memory = host_memory();
  return {
      .kind = "cpu", .name = processor_name(), .total_bytes = memory.total_bytes, .free_bytes = memory.available_bytes};
}

std::unique_ptr<Device> open_device(const DeviceOptions& options) {
  return std::make_unique<CpuDevice>(target(), options.threads ? *options.threads : usable_cores());
}

std::unique_ptr<Device> open_reference_device() {
  return std::make_unique<CpuDevice>(reference::target(), usable_cores());
}

}  // namespace bolide::cpu
