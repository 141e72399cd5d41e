// Each type is compiled on its own, so that the two compile at once.
#include "backends/cuda/kernels/linear_wide.cuh"

namespace bolide::cuda {

extern template void launch_wide_linear_of<Float16>(Queue&, const WideLinearParameters&);

void launch_wide_linear(Queue& queue, const WideLinearParameters& parameters) {
  with_16_bit_type(parameters.problem.dtype,
                   [&](auto type) { launch_wide_linear_of<decltype(type)>(queue, parameters); });
}

}  // namespace bolide::cuda
