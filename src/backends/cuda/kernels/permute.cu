// PermuteColumns. Few rows are gathered straight from L2 by a thread for each element, which is the shortest chain.
// Many rows each pass through a block's shared memory, where scattered reads are cheap.
#include "backends/cuda/kernels/rows.h"
#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {
namespace {

constexpr int kPermuteThreads = 256;
constexpr int kFewestStagedRows = 64;
constexpr int kMostStagedBytes = 96 * 1024;

template <class Element>
__global__ void permute_directly(const PermuteProblem problem) {
  const int blocks = divide_up(problem.width, kPermuteThreads);
  const int column = blockIdx.x % blocks * kPermuteThreads + threadIdx.x;
  const std::int64_t first = std::int64_t{blockIdx.x / blocks} * problem.width;
  const int source = problem.order[min(column, problem.width - 1)];
  begin_kernel();
  if (column >= problem.width) return;
  static_cast<Element*>(problem.out)[first + column] = static_cast<const Element*>(problem.x)[first + source];
}

template <class Element>
__global__ void permute_staged(const PermuteProblem problem) {
  struct alignas(4 * sizeof(Element)) Four {
    Element elements[4];
  };
  extern __shared__ uint4 staged[];
  const int units = problem.width * sizeof(Element) / sizeof(uint4);
  const uint4* x = static_cast<const uint4*>(problem.x) + std::int64_t{blockIdx.x} * units;
  Four* __restrict__ out = static_cast<Four*>(problem.out) + std::int64_t{blockIdx.x} * (problem.width / 4);
  begin_kernel();
#pragma unroll 4
  for (int i = threadIdx.x; i < units; i += kPermuteThreads) staged[i] = x[i];
  __syncthreads();
  const auto* row = reinterpret_cast<const Element*>(staged);
#pragma unroll 4
  for (int i = threadIdx.x; i < problem.width / 4; i += kPermuteThreads) {
    const int4 from = __ldg(reinterpret_cast<const int4*>(problem.order) + i);
    out[i] = {{row[from.x], row[from.y], row[from.z], row[from.w]}};
  }
}

}  // namespace

void launch_problem(Queue& queue, const PermuteProblem& problem) {
  const bool is_wide = problem.dtype == DType::f32;
  const int row_bytes = problem.width * size_of(problem.dtype);
  if (problem.rows >= kFewestStagedRows && row_bytes % sizeof(uint4) == 0 && row_bytes <= kMostStagedBytes) {
    queue.launch(is_wide ? permute_staged<std::uint32_t> : permute_staged<std::uint16_t>,
                 {.blocks = problem.rows, .threads = kPermuteThreads, .shared_bytes = row_bytes}, problem);
  } else {
    queue.launch(
        is_wide ? permute_directly<std::uint32_t> : permute_directly<std::uint16_t>,
        {.blocks = std::int64_t{problem.rows} * divide_up(problem.width, kPermuteThreads), .threads = kPermuteThreads},
        problem);
  }
}

}  // namespace bolide::cuda
