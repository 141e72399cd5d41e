// Attention for prompt chunks without Hopper's instructions, and for single rows too when it must be deterministic.
// A block takes 128 queries of one span and KV head, a warp 16 of them. Pages pass through registers, where codes are
// decoded, while the page before them is multiplied. It needs no plan, and sums each context in one order.
#include "backends/cuda/kernels/attention_pages.cuh"
#include "backends/cuda/kernels/attention_partials.cuh"
#include "backends/cuda/tile/rounding.cuh"
#include "backends/cuda/tile/warp_mma.cuh"

namespace bolide::cuda {
namespace {

constexpr int kThreads = 256, kQueries = kThreads / 2;

// Each span's tiles start at a number of their own, with a gap or none before the next span's.
BOLIDE_PORTABLE int first_tile_of(int span, int first_row, int group) { return span + first_row * group / kQueries; }

// A thread's runs of 8 dimensions in one head of one page.
template <class T, int kHeadSize, Storage kStorage>
class HeldPage {
 public:
  // Tokens from `tokens` on become zeros.
  BOLIDE_DEVICE void load(const KvCache& cache, int page, int kv_head, int tokens) {
    __builtin_assume(cache.head_size == kHeadSize && cache.storage == kStorage);
    for_each_run([&](int i, bool is_value, int token, int dimension) {
      const int entry = page * kPageSize + token;
      runs_[i] = {};
      if (token >= tokens) return;
      if constexpr (kStorage == Storage::floats) {
        runs_[i] = *reinterpret_cast<const uint4*>(static_cast<const T*>(cache.data) +
                                                   cache.element(entry, kv_head, is_value, dimension));
      } else {
        const auto codes = *reinterpret_cast<const uint2*>(cache.code(entry, kv_head, is_value, dimension));
        const float scale = kStorage == Storage::int8 ? *cache.own_scale(entry, kv_head, is_value) : 1;
        runs_[i] = {codes.x, codes.y, __float_as_uint(scale)};
      }
    });
  }

  BOLIDE_DEVICE void store(PageStage<T, kHeadSize>& stage) const {
    for_each_run([&](int i, bool is_value, int token, int dimension) {
      uint4 run = runs_[i];
      if constexpr (kStorage != Storage::floats) {
        const auto decoded = [&](std::uint32_t codes) {
          return Quad<T>::of(codes_as_floats(code_in(kStorage), codes) * __uint_as_float(run.z));
        };
        const Quad<T> low = decoded(run.x), high = decoded(run.y);
        run = {low.words[0], low.words[1], high.words[0], high.words[1]};
      }
      T* tile = (is_value ? stage.values : stage.keys)[dimension / kTile];
      *reinterpret_cast<uint4*>(tile + in_tile(token, dimension % kTile)) = run;
    });
  }

 private:
  static constexpr int kPerToken = kHeadSize / 8, kRuns = 2 * kPageSize * kPerToken / kThreads;

  template <class Visit>
  BOLIDE_DEVICE static void for_each_run(Visit visit) {
#pragma unroll
    for (int i = 0; i < kRuns; ++i) {
      const unsigned run = i % (kRuns / 2) * kThreads + threadIdx.x;
      visit(i, i >= kRuns / 2, run / kPerToken, run % kPerToken * 8);
    }
  }

  uint4 runs_[kRuns];
};

// A warp's 16 queries, of which each thread has two.
template <class T, int kHeadSize, Storage kStorage>
class WarpQueries {
 public:
  BOLIDE_DEVICE WarpQueries(const AttentionProblem& problem, const Span& span, int kv_head, int first_query)
      : problem_(problem) {
    const AttentionGeometry& geometry = problem.geometry;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      // Past the span's end, its last query is repeated.
      const int query = min(first_query + lane_ / 4 + 8 * half, span.rows * geometry.group - 1);
      const int row = query / geometry.group, head = kv_head * geometry.group + query % geometry.group;
      positions_[half] = span.position + row;
      elements_[half] = (std::int64_t{span.first_row + row} * geometry.heads() + head) * kHeadSize + lane_ % 4 * 2;
      const T* source = static_cast<const T*>(problem.query) + elements_[half];
#pragma unroll
      for (int j = 0; j < kHeadSize / 8; ++j)
        queries_[j / 2][j % 2 * 2 + half] = *reinterpret_cast<const std::uint32_t*>(source + 8 * j);
    }
  }

  BOLIDE_DEVICE void attend(const PageStage<T, kHeadSize>& page, int first_position) {
    float scores[kPageSize / 8][4] = {};
#pragma unroll
    for (int step = 0; step < kHeadSize / 16; step += 2) {
#pragma unroll
      for (int j = 0; j < kPageSize / 8; ++j) {
        std::uint32_t keys[4];
        load_blocks<false>(keys, page.keys[step / 4] + in_tile(8 * j + lane_ % 8, step % 4 * 16 + lane_ / 8 * 8));
        multiply_in_warp<T>(scores[j], queries_[step], {keys[0], keys[1]});
        multiply_in_warp<T>(scores[j], queries_[step + 1], {keys[2], keys[3]});
      }
    }
    weigh<0>(scores, first_position);
    weigh<1>(scores, first_position);
#pragma unroll
    for (int j = 0; j < kPageSize / 8; j += 2) {
      const std::uint32_t weights[4] = {
          pack_pair<T>(scores[j][0], scores[j][1]), pack_pair<T>(scores[j][2], scores[j][3]),
          pack_pair<T>(scores[j + 1][0], scores[j + 1][1]), pack_pair<T>(scores[j + 1][2], scores[j + 1][3])};
#pragma unroll
      for (int run = 0; run < kHeadSize / 8; run += 2) {
        std::uint32_t values[4];
        load_blocks<true>(values, page.values[run / 8] + in_tile(8 * j + lane_ % 16, run % 8 * 8 + lane_ / 16 * 8));
        multiply_in_warp<T>(sums_[run], weights, {values[0], values[1]});
        multiply_in_warp<T>(sums_[run + 1], weights, {values[2], values[3]});
      }
    }
  }

  BOLIDE_DEVICE void store() const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float factor = normalizer(problem_, sum_lanes<1, 4>(total_[half]));
#pragma unroll
      for (int run = 0; run < kHeadSize / 8; ++run) {
        const float4 pair{sums_[run][2 * half] * factor, sums_[run][2 * half + 1] * factor};
        const std::int64_t index = elements_[half] / 2 + 4 * run;
        if (problem_.out_scales) {
          static_cast<std::uint16_t*>(problem_.out)[index] = nearest_codes(Code::fp8, pair);
        } else {
          static_cast<std::uint32_t*>(problem_.out)[index] = pack_pair<T>(pair.x, pair.y);
        }
      }
      const int width = problem_.geometry.heads() * kHeadSize;
      if (problem_.out_scales && elements_[half] % width == 0)
        problem_.out_scales[elements_[half] / width] = problem_.code_scale;
    }
  }

 private:
  // Turns one query's scores into weights. A page that the query does not see leaves every bit as it was.
  template <int kHalf>
  BOLIDE_DEVICE void weigh(float (&scores)[kPageSize / 8][4], int first_position) {
    const int own = first_position + lane_ % 4 * 2, last = positions_[kHalf] - own,
              first = problem_.geometry.first_visible(positions_[kHalf]) - own;
    const float scale = score_scale<kStorage>(problem_);
    float maximum = maximum_[kHalf];
#pragma unroll
    for (int i = 0; i < kPageSize / 4; ++i) {
      float& score = scores[i / 2][2 * kHalf + i % 2];
      const int token = i / 2 * 8 + i % 2;
      score = token >= first && token <= last ? score * scale : -INFINITY;
      maximum = fmaxf(maximum, score);
    }
    maximum = max_lanes<1, 4>(maximum);
    const float shrink = fast_exp2(maximum_[kHalf] - maximum);
    maximum_[kHalf] = maximum;
    total_[kHalf] *= shrink;
#pragma unroll
    for (int i = 0; i < kPageSize / 4; ++i) {
      float& score = scores[i / 2][2 * kHalf + i % 2];
      score = fast_exp2(score - maximum);
      total_[kHalf] += score;
    }
#pragma unroll
    for (int i = 0; i < kHeadSize / 4; ++i) sums_[i / 2][2 * kHalf + i % 2] *= shrink;
  }

  const AttentionProblem& problem_;
  const int lane_ = threadIdx.x % 32;
  int positions_[2];
  std::int64_t elements_[2];
  std::uint32_t queries_[kHeadSize / 16][4];
  // Scores are in base 2.
  float sums_[kHeadSize / 8][4] = {}, maximum_[2] = {-FLT_MAX, -FLT_MAX}, total_[2] = {};
};

template <class T, int kHeadSize, Storage kStorage>
__global__ void __launch_bounds__(kThreads) ampere_attention(const __grid_constant__ AttentionProblem problem) {
  __shared__ PageStage<T, kHeadSize> stage;
  begin_kernel();
  const AttentionGeometry& geometry = problem.geometry;
  const Step& step = *problem.step;
  // Later tiles see more, so they go first.
  const int tile = (gridDim.x - 1 - blockIdx.x) / geometry.kv_heads, kv_head = blockIdx.x % geometry.kv_heads;
  const auto first_tile = [&](int span) { return first_tile_of(span, step.spans()[span].first_row, geometry.group); };
  int index = 0;
  for (int high = step.span_count; high - index > 1;) {
    const int middle = (index + high) / 2;
    (first_tile(middle) <= tile ? index : high) = middle;
  }
  const Span span = step.spans()[index];
  const int first_query = (tile - first_tile(index)) * kQueries, queries = span.rows * geometry.group;
  if (first_query >= queries || (span.rows == 1 && problem.mode.narrow)) return;

  const int begin = geometry.first_visible(span.position + first_query / geometry.group) / kPageSize * kPageSize,
            end = span.position + (min(first_query + kQueries, queries) - 1) / geometry.group + 1;
  const int own_query = first_query + uniform_warp() * 16;
  HeldPage<T, kHeadSize, kStorage> next;
  const auto load = [&](int position) {
    next.load(problem.cache, step.pages()[span.first_page + position / kPageSize], kv_head, end - position);
  };
  load(begin);
  WarpQueries<T, kHeadSize, kStorage> own(problem, span, kv_head, own_query);
  for (int position = begin; position < end; position += kPageSize) {
    __syncthreads();
    next.store(stage);
    __syncthreads();
    if (position + kPageSize < end) load(position + kPageSize);
    if (own_query < queries) own.attend(stage, position);
  }
  if (own_query < queries) own.store();
}

}  // namespace

void launch_ampere_attention(Queue& queue, const AttentionProblem& problem, int most_rows, int most_spans) {
  const std::int64_t tiles = first_tile_of(most_spans, most_rows, problem.geometry.group);
  with_tensor_core_head(problem, [&]<class T, int kHeadSize, Storage kStorage>() {
    queue.launch(ampere_attention<T, kHeadSize, kStorage>,
                 {.blocks = tiles * problem.geometry.kv_heads, .threads = kThreads}, problem);
  });
}

}  // namespace bolide::cuda
