// AppendKv, for when a Linear cannot absorb it. A warp takes one head of one row, a lane pairs of dimensions half a
// head apart.
#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/kernels/rows.h"
#include "backends/cuda/tile/kv_cache.cuh"
#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {
namespace {

constexpr int kWarps = 8;

template <class T, int kPerLane>
__global__ void __launch_bounds__(kWarps * 32) append_kv(const __grid_constant__ AppendProblem problem) {
  const KvCache& cache = problem.cache;
  const int all_heads = problem.heads + 2 * cache.kv_heads, index = blockIdx.x * kWarps + threadIdx.x / 32;
  const int row = index / all_heads, size = cache.head_size, half = size / 2;
  int head = index % all_heads;
  const bool is_query = head < problem.heads, is_value = head >= problem.heads + cache.kv_heads;
  if (!is_query) head -= problem.heads + (is_value ? cache.kv_heads : 0);
  const AppendProblem::Source source = is_query ? problem.query : is_value ? problem.value : problem.key;
  const auto for_each_pair = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (const int dimension = threadIdx.x % 32 + 32 * i; dimension < half) visit(i, dimension);
    }
  };

  float2 gains[kPerLane], turns[kPerLane], pairs[kPerLane];
  for_each_pair([&](int i, int dimension) {
    gains[i] = source.gain ? float2{source.gain[dimension], source.gain[dimension + half]} : float2{1, 1};
  });
  begin_kernel();
  if (row >= problem.rows) return;
  const int entry = problem.entries[row];
  const T* x = static_cast<const T*>(source.data) + std::int64_t{row} * source.stride + head * size;
  const float* rotations = problem.rotations + std::int64_t{row} * size;
  float squares = 0;
  for_each_pair([&](int i, int dimension) {
    pairs[i] = {x[dimension], x[dimension + half]};
    turns[i] =
        problem.rotations && !is_value ? float2{rotations[dimension], rotations[dimension + half]} : float2{1, 0};
    squares += pairs[i].x * pairs[i].x + pairs[i].y * pairs[i].y;
  });
  const float scale = source.gain ? rsqrtf(sum_lanes(squares) / size + problem.epsilon) : 1;
  if (entry < 0) return;

  float largest = 0;
  for_each_pair([&](int i, int) {
    const float a = pairs[i].x * scale * gains[i].x, b = pairs[i].y * scale * gains[i].y;
    pairs[i] = {T(a * turns[i].x - b * turns[i].y), T(b * turns[i].x + a * turns[i].y)};
    largest = larger_magnitude(larger_magnitude(largest, pairs[i].x), pairs[i].y);
  });

  if (is_query || cache.storage == Storage::floats) {
    const auto place = [&](int dimension) -> T& {
      return is_query ? static_cast<T*>(problem.out)[(std::int64_t{row} * problem.heads + head) * size + dimension]
                      : static_cast<T*>(cache.data)[cache.element(entry, head, is_value, dimension)];
    };
    return for_each_pair([&](int i, int dimension) {
      place(dimension) = pairs[i].x;
      place(dimension + half) = pairs[i].y;
    });
  }
  float code_scale = cache.fixed_scale(is_value);
  if (cache.storage == Storage::int8) {
    code_scale = scale_for_largest(Code::int8, largest_of_lanes(largest));
    if (threadIdx.x % 32 == 0) *cache.own_scale(entry, head, is_value) = code_scale;
  }
  for_each_pair([&](int i, int dimension) {
    const std::uint32_t codes = round_to_codes(code_in(cache.storage), {pairs[i].x, pairs[i].y}, Divisor(code_scale));
    *cache.code(entry, head, is_value, dimension) = codes;
    *cache.code(entry, head, is_value, dimension + half) = codes >> 8;
  });
}

}  // namespace

void launch_problem(Queue& queue, const AppendProblem& problem) {
  const std::int64_t warps = std::int64_t{problem.rows} * (problem.heads + 2 * problem.cache.kv_heads);
  with_float_type(problem.dtype, [&](auto type) {
    using T = decltype(type);
    queue.launch(problem.cache.head_size <= 128 ? append_kv<T, 2> : append_kv<T, kLargestPlainHead / 64>,
                 {.blocks = divide_up(warps, kWarps), .threads = kWarps * 32}, problem);
  });
}

}  // namespace bolide::cuda
