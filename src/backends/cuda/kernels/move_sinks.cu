// A few blocks share each span's places, and a thread takes one pair of dimensions at a time.
#include "backends/cuda/kernels/move_sinks.h"
#include "backends/cuda/tile/sync.cuh"
#include "ops/sink_move.h"

namespace bolide::cuda {
namespace {

constexpr int kBlocksPerSpan = 16, kThreads = 512;

template <class T>
struct HeadInCache {
  BOLIDE_DEVICE T& element(int entry, bool is_value, int dimension) const {
    return static_cast<T*>(cache.data)[cache.element(entry, head, is_value, dimension)];
  }
  BOLIDE_DEVICE float load(int entry, bool is_value, int dimension) const {
    if (cache.storage == Storage::floats) return element(entry, is_value, dimension);
    return value_of(code_in(cache.storage), *cache.code(entry, head, is_value, dimension));
  }
  BOLIDE_DEVICE void store(int entry, bool is_value, int dimension, float x) const {
    if (cache.storage == Storage::floats) {
      element(entry, is_value, dimension) = x;
    } else {
      *cache.code(entry, head, is_value, dimension) = code_of(code_in(cache.storage), x);
    }
  }
  BOLIDE_DEVICE float* own_scale(int entry, bool is_value) const {
    return cache.storage == Storage::int8 ? cache.own_scale(entry, head, is_value) : nullptr;
  }

  const KvCache& cache;
  int head;
};

template <class T>
__global__ void move_sinks(const __grid_constant__ SinksProblem problem) {
  wait_for_inputs();
  const Step& step = *problem.step;
  if (blockIdx.x / kBlocksPerSpan >= step.span_count) return;
  const Span& span = step.spans()[blockIdx.x / kBlocksPerSpan];
  const int pairs = problem.cache.head_size / 2;
  for (int place = blockIdx.x % kBlocksPerSpan; place < round_up(span.moved_sinks, kPageSize);
       place += kBlocksPerSpan) {
    const EntryMove move(step, span, place, kPageSize);
    for (int i = threadIdx.x; i < problem.cache.kv_heads * pairs; i += kThreads)
      move_pair(HeadInCache<T>{problem.cache, i / pairs}, move, problem.frequencies, i % pairs, pairs);
  }
}

}  // namespace

void launch_problem(Queue& queue, const SinksProblem& problem) {
  with_float_type(problem.dtype, [&]<class T>(T) {
    queue.launch(move_sinks<T>, {.blocks = problem.most_spans * kBlocksPerSpan, .threads = kThreads}, problem);
  });
  // Attention reads earlier entries before it waits.
  queue.fence();
}

}  // namespace bolide::cuda
