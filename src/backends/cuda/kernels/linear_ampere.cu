#include "backends/cuda/kernels/linear_ampere.cuh"

namespace bolide::cuda {

using Fp8Product = Unencoded<Encoding::fp8_product>;
extern template void launch_ampere_linear_of<Bfloat16, Fp8Product>(Queue&, const LinearProblem&);
extern template void launch_ampere_linear_of<Float16, Fp8Product>(Queue&, const LinearProblem&);

void launch_ampere_linear(Queue& queue, const LinearProblem& problem) {
  with_16_bit_type(problem.dtype, [&]<class T>(T) {
    with_decoder<T>(problem.layout.encoding,
                    [&]<class Decoder>(Decoder) { launch_ampere_linear_of<T, Decoder>(queue, problem); });
  });
}

}  // namespace bolide::cuda
