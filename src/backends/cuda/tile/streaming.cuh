// Reading weights from global memory without a stage in shared memory.
#pragma once

#include "backends/cuda/tile/elements.cuh"

namespace bolide::cuda {

// Past L1. The load stays where it is written, so it may come before the wait for the previous kernel.
BOLIDE_DEVICE uint4 load_streamed(const uint4* global, std::uint64_t policy) {
  uint4 x;
  asm volatile("ld.global.L1::no_allocate.L2::cache_hint.v4.u32 {%0,%1,%2,%3}, [%4], %5;"
               : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
               : "l"(global), "l"(policy)
               : "memory");
  return x;
}

}  // namespace bolide::cuda
