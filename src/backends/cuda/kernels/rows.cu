// Kernels that move or map elements, with no sums.
#include "backends/cuda/kernels/rows.h"
#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {
namespace {

constexpr int kThreads = 256;

Grid one_thread_each(std::int64_t count) { return {.blocks = divide_up(count, kThreads), .threads = kThreads}; }

// One block a row.
Grid one_block_each(int rows, int width) {
  return {.blocks = rows, .threads = min(1024, round_up(divide_up(width, 4), 32))};
}

BOLIDE_DEVICE std::int64_t thread_index() { return std::int64_t{blockIdx.x} * kThreads + threadIdx.x; }

__global__ void expand(const ExpandProblem problem) {
  begin_kernel();
  const int row = thread_index();
  if (row >= problem.rows) return;
  const ExpandedRow expanded = expand_row(*problem.step, row, kPageSize, problem.newest_tokens);
  problem.tokens[row] = expanded.token;
  problem.positions[row] = expanded.position;
  problem.entries[row] = expanded.entry;
}

__global__ void rotations(const RotationsProblem problem) {
  begin_kernel();
  const int row = thread_index() / problem.pairs, pair = thread_index() % problem.pairs;
  if (row >= problem.step->rows) return;
  const Span& span = problem.step->span_of(row);
  float sine, cosine;
  sincosf(rotary_angle(problem.scaling, problem.frequencies[pair], pair, problem.pairs,
                       span.position + row - span.first_row, span.prompt_length, span.dropped),
          &sine, &cosine);
  float* out = problem.out + std::int64_t{row} * 2 * problem.pairs + pair;
  out[0] = cosine * problem.scaling.amplitude;
  out[problem.pairs] = sine * problem.scaling.amplitude;
}

// Rows are copied in the widest units that divide them.
template <class Unit>
__global__ void select_outputs(const SelectProblem problem) {
  begin_kernel();
  const int units = problem.width * size_of(problem.dtype) / sizeof(Unit);
  const int row = blockIdx.x < problem.step->outputs ? problem.step->choices()[blockIdx.x].row : 0;
  for (int i = threadIdx.x; i < units; i += blockDim.x) {
    static_cast<Unit*>(problem.out)[std::int64_t{blockIdx.x} * units + i] =
        static_cast<const Unit*>(problem.x)[std::int64_t{row} * units + i];
  }
}

template <class T>
__global__ void pointwise(const PointwiseProblem problem) {
  begin_kernel();
  const std::int64_t i = thread_index();
  if (i >= problem.count) return;
  float x = activate(problem.activation, static_cast<const T*>(problem.a)[i]);
  if (problem.b) {
    const float b = static_cast<const T*>(problem.b)[i];
    x = problem.multiply ? x * b : x + b;
  }
  static_cast<T*>(problem.out)[i] = x;
}

}  // namespace

void launch_problem(Queue& queue, const ExpandProblem& problem) {
  queue.launch(expand, one_thread_each(problem.rows), problem);
}

void launch_problem(Queue& queue, const RotationsProblem& problem) {
  queue.launch(rotations, one_thread_each(std::int64_t{problem.rows} * problem.pairs), problem);
}

void launch_problem(Queue& queue, const SelectProblem& problem) {
  queue.launch(problem.width % 4 == 0 ? select_outputs<uint2> : select_outputs<std::uint16_t>,
               one_block_each(problem.outputs, problem.width), problem);
}

void launch_problem(Queue& queue, const PointwiseProblem& problem) {
  with_float_type(problem.dtype,
                  [&](auto type) { queue.launch(pointwise<decltype(type)>, one_thread_each(problem.count), problem); });
}

}  // namespace bolide::cuda
