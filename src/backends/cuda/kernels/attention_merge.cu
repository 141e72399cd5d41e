// Finishes the rows that the plan lists as merges. A thread takes four dimensions of one head.
#include <algorithm>

#include "backends/cuda/kernels/attention_partials.cuh"
#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {
namespace {

constexpr int kThreads = 256;

template <class T, int kHeadSize>
__global__ void __launch_bounds__(kThreads) merge_attention(const __grid_constant__ AttentionProblem problem) {
  constexpr int kQuads = kHeadSize / 4;
  const int heads = problem.geometry.heads(), count = problem.plan->merge_count * heads;
  begin_kernel();
  for (int i = (blockIdx.x * kThreads + threadIdx.x) / kQuads; i < count; i += gridDim.x * (kThreads / kQuads)) {
    merge_parts<T, kHeadSize>(problem, problem.plan->merges(problem.room)[i / heads], i % heads,
                              threadIdx.x % kQuads * 4);
  }
}

}  // namespace

void launch_merge_attention(Queue& queue, const AttentionProblem& problem, int most_rows) {
  const AttentionGeometry& geometry = problem.geometry;
  const std::int64_t quads = std::int64_t{most_rows} * geometry.heads() * geometry.head_size / 4;
  with_16_bit_type(problem.dtype, [&]<class T>(T) {
    queue.launch(geometry.head_size == 64 ? merge_attention<T, 64> : merge_attention<T, 128>,
                 {.blocks = std::min<std::int64_t>(divide_up(quads, kThreads), 3 * queue.multiprocessors()),
                  .threads = kThreads},
                 problem);
  });
}

}  // namespace bolide::cuda
