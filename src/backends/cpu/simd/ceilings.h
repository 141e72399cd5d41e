// Measures what the memory and the vector units can do, in a fraction of a second.
#pragma once

#include "backends/cpu/cpu_device.h"

namespace bolide::cpu::simd {

Ceilings measure_ceilings(CpuDevice& device, DType dtype);

}  // namespace bolide::cpu::simd
