#include "backends/cuda/kernels/linear_wide.cuh"

namespace bolide::cuda {

template void launch_wide_linear_of<Float16>(Queue&, const WideLinearParameters&);

}  // namespace bolide::cuda
