#include "backends/cuda/kernels/linear_narrow.cuh"

namespace bolide::cuda {

template void launch_narrow_linear_of<Float16>(Queue&, const LinearProblem&);

}  // namespace bolide::cuda
