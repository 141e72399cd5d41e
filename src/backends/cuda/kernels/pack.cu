#include "backends/cuda/kernels/pack.h"
#include "backends/cuda/tile/layout.h"
#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {
namespace {

constexpr int kThreads = 256;

// One block a patch.
template <class Bits>
__global__ void pack(const PackProblem problem) {
  wait_for_inputs();
  const int patches_across = divide_up(problem.columns, kTile);
  const int first_row = blockIdx.x / patches_across * kStripRows,
            column = blockIdx.x % patches_across * kTile + threadIdx.x % kTile;
  const Bits* __restrict__ source = static_cast<const Bits*>(problem.source);
  Bits* __restrict__ target = static_cast<Bits*>(problem.target);
#pragma unroll
  for (int i = 0; i < kPatchElements / kThreads; ++i) {
    const int row = first_row + threadIdx.x / kTile + i * (kThreads / kTile);
    target[in_packed_weight(row, column, problem.columns)] =
        row < problem.rows && column < problem.columns ? source[std::int64_t{row} * problem.columns + column] : 0;
  }
}

}  // namespace

void launch_problem(Queue& queue, const PackProblem& problem) {
  queue.launch(size_of(problem.dtype) == 4 ? pack<std::uint32_t> : pack<std::uint16_t>,
               {.blocks = std::int64_t{divide_up(problem.rows, kStripRows)} * divide_up(problem.columns, kTile),
                .threads = kThreads},
               problem);
}

}  // namespace bolide::cuda
