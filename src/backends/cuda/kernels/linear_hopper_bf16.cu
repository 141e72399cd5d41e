// Each type is compiled on its own, so that the two compile at once.
#include "backends/cuda/kernels/linear_hopper.cuh"

namespace bolide::cuda {

extern template void launch_hopper_linear_of<Float16>(Queue&, const HopperLinearParameters&);

void launch_hopper_linear(Queue& queue, const LinearProblem& problem, const LinearTiling& tiling,
                          const CUtensorMap& x) {
  with_16_bit_type(problem.dtype,
                   [&](auto type) { launch_hopper_linear_of<decltype(type)>(queue, {x, problem, tiling}); });
}

}  // namespace bolide::cuda
