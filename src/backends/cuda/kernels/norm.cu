// Norm, with one block for each group of columns, and Prescale, with 16 lanes for each 64 columns.
#include "backends/cuda/kernels/rows.h"
#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {
namespace {

constexpr int kPrescaleThreads = 256;

BOLIDE_DEVICE float sum_block(float x) {
  __shared__ float warp_sums[32];
  x = sum_lanes(x);
  __syncthreads();
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = x;
  __syncthreads();
  return sum_lanes(threadIdx.x % 32 < blockDim.x / 32 ? warp_sums[threadIdx.x % 32] : 0);
}

template <class T>
__global__ void norm(const NormProblem problem) {
  const std::int64_t first = std::int64_t{blockIdx.x} * problem.width;
  const T* x = static_cast<const T*>(problem.x) + first;
  T* out = static_cast<T*>(problem.out) + first;
  const auto for_each_column = [&](auto visit) {
#pragma unroll 4
    for (int column = threadIdx.x; column < problem.width; column += blockDim.x) visit(column);
  };
  // The constants come from far away, so they are sent for while the previous kernel runs.
  let_next_kernel_start();
  if (blockIdx.x == 0) {
    for (int column = threadIdx.x * 8; column < problem.width; column += blockDim.x * 8) {
      prefetch(problem.gain + column);
      if (problem.bias) prefetch(problem.bias + column);
    }
  }
  wait_for_inputs();

  float mean = 0, squares = 0;
  if (problem.subtract_mean) {
    for_each_column([&](int column) { mean += float(x[column]); });
    mean = sum_block(mean) / problem.width;
  }
  for_each_column([&](int column) { squares += (float(x[column]) - mean) * (float(x[column]) - mean); });
  const float scale = rsqrtf(sum_block(squares) / problem.width + problem.epsilon);
  for_each_column([&](int column) {
    out[column] = (float(x[column]) - mean) * scale * problem.gain[column] + (problem.bias ? problem.bias[column] : 0);
  });
}

template <class T>
__global__ void prescale(const PrescaleProblem problem) {
  constexpr int kLanes = kTile / 4;
  const int parts = divide_up(problem.width, kTile);
  const int part = blockIdx.x * (kPrescaleThreads / kLanes) + threadIdx.x / kLanes;
  const int row = part / parts, column = part % parts * kTile + threadIdx.x % kLanes * 4;
  const bool exists = row < problem.rows && column < problem.width;
  const std::int64_t element = std::int64_t{row} * problem.width + column;
  const float4 gain = exists ? load_quad<float>(problem.gain, column).floats() : float4{};
  begin_kernel();

  const float4 x = exists ? load_quad<T>(problem.x, element).floats() : float4{};
  const float of_strip = sum_lanes<1, kStripRows / 4>(dot(x, x)), of_tile = sum_lanes<kStripRows / 4, kLanes>(of_strip);
  if (!exists) return;
  store_quad<T>(problem.scaled, element, x * gain);
  const Squares layout{problem.rows, problem.width};
  if (layout.starts_part(column)) problem.squares[layout.at(row, column)] = layout.are_per_strip() ? of_strip : of_tile;
}

}  // namespace

void launch_problem(Queue& queue, const NormProblem& problem) {
  const Grid grid{.blocks = problem.groups, .threads = min(1024, round_up(divide_up(problem.width, 4), 32))};
  with_float_type(problem.dtype, [&](auto type) { queue.launch(norm<decltype(type)>, grid, problem); });
}

void launch_problem(Queue& queue, const PrescaleProblem& problem) {
  const std::int64_t quads = std::int64_t{problem.rows} * round_up(problem.width, kTile) / 4;
  queue.launch(prescale<Bfloat16>, {.blocks = divide_up(quads, kPrescaleThreads), .threads = kPrescaleThreads},
               problem);
}

}  // namespace bolide::cuda
