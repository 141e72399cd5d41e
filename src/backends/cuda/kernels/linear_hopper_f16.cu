#include "backends/cuda/kernels/linear_hopper.cuh"

namespace bolide::cuda {

template void launch_hopper_linear_of<Float16>(Queue&, const HopperLinearParameters&);

}  // namespace bolide::cuda
