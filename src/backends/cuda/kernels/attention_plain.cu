// Attention in exact float32 arithmetic. A block takes one head of one row. Each warp takes every few tokens, four at a
// time, with the head's dimensions across its lanes; the warps merge at the end.
#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/tile/kv_cache.cuh"
#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kAtOnce = 4;

template <class T, int kPerLane, bool kCoded>
__global__ void __launch_bounds__(kWarps * 32) plain_attention(const __grid_constant__ AttentionProblem problem) {
  __shared__ float warp_sums[kWarps][kPerLane * 32], warp_maximum[kWarps], warp_total[kWarps];
  begin_kernel();
  const AttentionGeometry& geometry = problem.geometry;
  const int row = blockIdx.x / geometry.heads(), kv_head = blockIdx.x % geometry.heads() / geometry.group;
  if (row >= problem.step->rows) return;
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, size = geometry.head_size;
  const Span span = problem.step->span_of(row);
  const std::int32_t* pages = problem.step->pages() + span.first_page;
  const int position = span.position + row - span.first_row;
  const std::int64_t first_element = std::int64_t{blockIdx.x} * size;
  const auto load = [&](int entry, bool is_value, int dimension) -> float {
    const KvCache& cache = problem.cache;
    if constexpr (kCoded) return load_decoded(cache, entry, kv_head, is_value, dimension);
    return static_cast<const T*>(cache.data)[cache.element(entry, kv_head, is_value, dimension)];
  };

  float query[kPerLane], sums[kPerLane] = {}, maximum = -INFINITY, total = 0;
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    const int dimension = lane + 32 * i;
    query[i] = dimension < size ? float(static_cast<const T*>(problem.query)[first_element + dimension]) : 0;
  }
  for (int first = geometry.first_visible(position) + warp * kAtOnce; first <= position; first += kWarps * kAtOnce) {
    float scores[kAtOnce] = {}, values[kAtOnce][kPerLane];
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j) {
      const int token = min(first + j, position), entry = pages[token / kPageSize] * kPageSize + token % kPageSize;
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        const int dimension = min(lane + 32 * i, size - 1);
        scores[j] += query[i] * load(entry, false, dimension);
        values[j][i] = load(entry, true, dimension);
      }
    }
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j) {
      if (first + j > position) break;
      const float score = sum_lanes(scores[j]) * problem.scale, highest = fmaxf(maximum, score);
      const float shrink = expf(maximum - highest), weight = expf(score - highest);
      maximum = highest;
      total = total * shrink + weight;
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) sums[i] = sums[i] * shrink + weight * values[j][i];
    }
  }

#pragma unroll
  for (int i = 0; i < kPerLane; ++i) warp_sums[warp][lane + 32 * i] = sums[i];
  if (lane == 0) {
    warp_maximum[warp] = maximum;
    warp_total[warp] = total;
  }
  __syncthreads();
  if (threadIdx.x >= size) return;
  for (const float other : warp_maximum) maximum = fmaxf(maximum, other);
  float sum = 0;
  total = 0;
  for (int other = 0; other < kWarps; ++other) {
    const float weight = expf(warp_maximum[other] - maximum);
    sum += weight * warp_sums[other][threadIdx.x];
    total += weight * warp_total[other];
  }
  static_cast<T*>(problem.out)[first_element + threadIdx.x] = sum / total;
}

}  // namespace

void launch_plain_attention(Queue& queue, const AttentionProblem& problem, int most_rows) {
  static_assert(kLargestPlainHead <= kWarps * 32);
  const int size = problem.geometry.head_size;
  with_float_type(problem.dtype, [&](auto type) {
    using T = decltype(type);
    const bool is_coded = problem.cache.storage != Storage::floats;
    queue.launch(is_coded      ? (size <= 128 ? plain_attention<T, 4, true> : plain_attention<T, 8, true>)
                 : size <= 64  ? plain_attention<T, 2, false>
                 : size <= 128 ? plain_attention<T, 4, false>
                               : plain_attention<T, 8, false>,
                 {.blocks = std::int64_t{most_rows} * problem.geometry.heads(), .threads = kWarps * 32}, problem);
  });
}

}  // namespace bolide::cuda
