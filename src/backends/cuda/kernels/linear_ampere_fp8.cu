// This file is also compiled for Ada, whose tensor cores take FP8 as it is.
#include "backends/cuda/kernels/linear_ampere.cuh"

namespace bolide::cuda {

template void launch_ampere_linear_of<Bfloat16, Unencoded<Encoding::fp8_product>>(Queue&, const LinearProblem&);
template void launch_ampere_linear_of<Float16, Unencoded<Encoding::fp8_product>>(Queue&, const LinearProblem&);

}  // namespace bolide::cuda
