// Prescale, with 16 lanes for each 64 columns.
#include "backends/cuda/kernels/rows.h"
#include "backends/cuda/tile/sync.cuh"
#include "backends/cuda/tile/weight_layout.h"

namespace bolide::cuda {
namespace {

constexpr int kPrescaleThreads = 256;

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
  const Squares layout{problem.rows, problem.width, problem.is_narrow};
  if (layout.starts_part(column)) problem.squares[layout.at(row, column)] = layout.are_per_strip ? of_strip : of_tile;
}

}  // namespace

void launch_problem(Queue& queue, const PrescaleProblem& problem) {
  const std::int64_t quads = std::int64_t{problem.rows} * round_up(problem.width, kTile) / 4;
  with_float_type(problem.dtype, [&](auto type) {
    queue.launch(prescale<decltype(type)>, {.blocks = divide_up(quads, kPrescaleThreads), .threads = kPrescaleThreads},
                 problem);
  });
}

}  // namespace bolide::cuda
