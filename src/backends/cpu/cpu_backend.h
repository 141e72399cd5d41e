// The CPU back end: a tuned path whose results do not depend on the batch or the threads, and the reference.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "runtime/device.h"

namespace bolide::cpu {

enum class InstructionSet { portable, avx2, avx2_vnni, avx512, avx512_vnni, avx512_bf16 };

std::string_view name_of(InstructionSet set);

// Those that this processor has, best last.
std::vector<InstructionSet> instruction_sets();

struct DeviceOptions {
  std::optional<int> threads;                     // If unset, one for each usable core.
  std::optional<InstructionSet> instruction_set;  // If unset, the best.
};

// The tuned path's, which is the same for every instruction set.
const Target& target();

DeviceInfo describe();

// Fails with `unsupported` if the processor lacks the instruction set.
std::unique_ptr<Device> open_device(const DeviceOptions& options = {});

// The oracle. Its target runs unfused ops only, on activations of any type, and sums in double precision.
std::unique_ptr<Device> open_reference_device();

}  // namespace bolide::cpu
