// Each type is compiled on its own, so that the two compile at once.
#include "backends/cuda/kernels/linear_narrow.cuh"

namespace bolide::cuda {

extern template void launch_narrow_linear_of<Float16>(Queue&, const LinearProblem&);

void launch_narrow_linear(Queue& queue, const LinearProblem& problem) {
  with_16_bit_type(problem.dtype, [&](auto type) { launch_narrow_linear_of<decltype(type)>(queue, problem); });
}

}  // namespace bolide::cuda
