// For code that is compiled both for the CPU and for CUDA.
#pragma once

#ifdef __CUDACC__
#define BOLIDE_PORTABLE __host__ __device__ __forceinline__
#else
#define BOLIDE_PORTABLE inline
#endif

namespace bolide {

template <class A, class B>
BOLIDE_PORTABLE constexpr auto divide_up(A value, B divisor) {
  return (value + divisor - 1) / divisor;
}

template <class A, class B>
BOLIDE_PORTABLE constexpr auto round_up(A value, B multiple) {
  return divide_up(value, multiple) * multiple;
}

}  // namespace bolide
