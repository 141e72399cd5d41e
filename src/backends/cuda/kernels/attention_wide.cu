// Attention for prompt chunks, on wgmma. A piece of work is one tile of queries of one KV head.
//   warpgroups 0 to 2   each have 64 queries, with their results in registers, and take a page at a time; while one of
//                       them computes its softmax, the others keep the tensor cores busy
//   warp 12             streams pages
//   warps 13 to 15      widen pages of codes, which then come through a ring of their own
#include "backends/cuda/kernels/attention_pages.cuh"
#include "backends/cuda/tile/rounding.cuh"
#include "backends/cuda/tile/warpgroup_mma.cuh"

namespace bolide::cuda {
namespace {

constexpr int kGroups = AttentionGeometry::kWideQueries / kTile;
constexpr int kThreads = (kGroups + 1) * 128;
constexpr int kWideningWarps = 3;

template <class T, int kHeadSize, Storage kStorage>
class WideAttention {
 public:
  static constexpr bool kCoded = kStorage != Storage::floats;
  static constexpr int kStages = kCoded ? 4 : 5;

  struct SharedFloats {
    PageStage<T, kHeadSize> stages[kStages];
    T queries[kGroups][kHeadSize / kTile][kTileElements];
    Ring<kStages> ring;
  };
  struct SharedCodes {
    static constexpr int kCodedStages = 384 / kHeadSize;

    PageStage<T, kHeadSize> stages[kStages];
    T queries[kGroups][kHeadSize / kTile][kTileElements];
    CodedStage<kStorage, kHeadSize> coded_stages[kCodedStages];
    Ring<kStages> ring;
    Ring<kCodedStages> coded_ring;
  };
  using Shared = std::conditional_t<kCoded, SharedCodes, SharedFloats>;
  static_assert(sizeof(Shared) <= 227 * 1024);

  BOLIDE_DEVICE WideAttention(const AttentionProblem& problem, Shared& shared)
      : problem_(problem), geometry_(problem.geometry), shared_(shared) {}

  BOLIDE_DEVICE void run() {
    let_next_kernel_start();
    if (threadIdx.x < 32) {
      shared_.ring.initialize(kGroups * 4, kCoded ? kWideningWarps : 1);
      if constexpr (kCoded) shared_.coded_ring.initialize(kWideningWarps);
    }
    __syncthreads();
    const int warp = uniform_warp();
    if (warp < kGroups * 4) {
      grow_registers<160>();
      wait_for_inputs();
      for_each_piece([&](const Piece& piece) { attend(piece, warp / 4); });
    } else {
      shrink_registers<32>();
      if constexpr (kCoded) {
        warp == kGroups * 4 ? produce<1>(shared_.coded_stages, shared_.coded_ring) : widen(warp - kGroups * 4 - 1);
      } else if (warp == kGroups * 4) {
        produce<kPageSize>(shared_.stages, shared_.ring);
      }
    }
  }

 private:
  static constexpr int kSteps = kHeadSize / 16;

  struct Piece {
    Span span;
    int kv_head, first_query;
    int begin, end;  // The positions that any of its queries sees.
  };

  // A query past the span's end repeats the last one.
  BOLIDE_DEVICE int position_of(const Span& span, int query) const {
    return span.position + min(query / geometry_.group, span.rows - 1);
  }

  // Pieces come longest first, so dealing them out back and forth evens the load.
  template <class Visit>
  BOLIDE_DEVICE void for_each_piece(Visit visit) const {
    const int pieces = problem_.plan->tile_count * geometry_.kv_heads;
    for (int round = 0;; ++round) {
      const int index = round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
      if (index >= pieces) return;
      const QueryTile tile = problem_.plan->tiles()[index / geometry_.kv_heads];
      const Span span = problem_.step->spans()[tile.span];
      visit(Piece{span, index % geometry_.kv_heads, tile.first_query,
                  geometry_.first_visible(position_of(span, tile.first_query)),
                  position_of(span, tile.first_query + AttentionGeometry::kWideQueries - 1) + 1});
    }
  }

  template <int kZeroedTo, class Stage, int kCount>
  BOLIDE_DEVICE void produce(Stage* stages, Ring<kCount>& ring) const {
    PageProducer<Stage, kCount, kZeroedTo> producer(problem_, stages, ring, /*read_once=*/false);
    for_each_piece([&](const Piece& piece) {
      producer.stream(piece.span.first_page, piece.kv_head, piece.begin, piece.end, piece.span.position);
    });
  }

  BOLIDE_DEVICE void widen(int warp) {
    Cursor coded;
    for_each_piece([&](const Piece& piece) {
      for (int tokens = piece.end - piece.begin / kPageSize * kPageSize; tokens > 0; tokens -= kPageSize) {
        shared_.coded_ring.wait_until_full(coded);
        shared_.ring.wait_until_empty(cursor_);
        widen_page(shared_.coded_stages[coded.stage], shared_.stages[cursor_.stage], warp, tokens);
        publish_to_products();
        __syncwarp();
        if (threadIdx.x % 32 == 0) {
          shared_.ring.full[cursor_.stage].arrive();
          shared_.coded_ring.empty[coded.stage].arrive();
        }
        coded.advance(Shared::kCodedStages);
        cursor_.advance(kStages);
      }
    });
  }

  // A warp takes 8 keys or values at a time, and a lane 16 codes for each tile. Those past `tokens` become zeros. Fixed
  // scales are left to the consumers.
  BOLIDE_DEVICE static void widen_page(const CodedStage<kStorage, kHeadSize>& from, PageStage<T, kHeadSize>& to,
                                       int warp, int tokens) {
    constexpr int kTiles = kHeadSize / kTile;
    const int own_row = threadIdx.x % 8, column = threadIdx.x % 32 / 8 * 16;
#pragma unroll 1
    for (unsigned first = warp * 8; first < 2 * kPageSize; first += kWideningWarps * 8) {
      const bool is_written = static_cast<int>(first % kPageSize) + own_row < tokens;
      const std::uint8_t* source = from.codes + first * kHeadSize;
      T* target = reinterpret_cast<T*>(&to) + first / kPageSize * (kTiles * kTileElements) + first % kPageSize * kTile;
      const float scale = kStorage == Storage::int8 && is_written ? from.scales[first + own_row] : 1;
      const auto widened = [&](std::uint32_t codes) {
        if constexpr (kStorage == Storage::fp8 && !kIsBfloat16<T>) return codes_as_float16(Code::fp8, codes);
        const Quad<T> quad = Quad<T>::of(codes_as_floats(code_in(kStorage), codes) * scale);
        return uint2{quad.words[0], quad.words[1]};
      };
      uint4 runs[kTiles] = {};
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        if (is_written)
          runs[tile] = *reinterpret_cast<const uint4*>(source + in_codes(kHeadSize, own_row, tile * kTile + column));
      }
#pragma unroll
      for (int i = 0; i < 2 * kTiles; ++i) {
        const uint4& run = runs[i / 2];
        const uint2 low = widened(i % 2 ? run.z : run.x), high = widened(i % 2 ? run.w : run.y);
        *reinterpret_cast<uint4*>(target + i / 2 * kTileElements + in_tile(own_row, column + i % 2 * 8)) = {
            low.x, low.y, high.x, high.y};
      }
    }
  }

  BOLIDE_DEVICE std::int64_t element_of(const Piece& piece, int query) const {
    const int row = piece.span.first_row + position_of(piece.span, query) - piece.span.position;
    return (std::int64_t{row} * geometry_.heads() + piece.kv_head * geometry_.group + query % geometry_.group) *
           kHeadSize;
  }

  BOLIDE_DEVICE void attend(const Piece& piece, int group) {
    const int lane = threadIdx.x % 32, query_count = piece.span.rows * geometry_.group;
    const int first_query = piece.first_query + group * kTile,
              own_query = first_query + threadIdx.x / 32 % 4 * 16 + lane / 4;
    const int lowest = position_of(piece.span, first_query), highest = position_of(piece.span, first_query + kTile - 1);
    // Pages that this group needs, and pages that all of its queries see whole.
    const int begin = geometry_.first_visible(lowest), end = first_query < query_count ? highest + 1 : 0;
    const int whole_begin = geometry_.first_visible(highest), whole_end = lowest + 1;

    if (first_query < query_count) load_queries(piece, group, first_query);
    const int positions[2] = {position_of(piece.span, own_query), position_of(piece.span, own_query + 8)};

    float sums[kHeadSize / 2] = {}, maximum[2] = {kLowest, kLowest}, total[2] = {};
    for (int page = piece.begin / kPageSize * kPageSize; page < piece.end; page += kPageSize) {
      shared_.ring.wait_until_full(cursor_);
      if (page < end && page + kPageSize > begin) {
        const PageStage<T, kHeadSize>& stage = shared_.stages[cursor_.stage];
        float scores[kPageSize / 2];
        score(scores, TileDescriptor::of_tiles(shared_.queries[group]), TileDescriptor::of_tiles(stage.keys));
        if (page < whole_begin || page + kPageSize > whole_end) mask(scores, page, positions);
        add_values(sums, maximum, total, scores, TileDescriptor::of_tiles(stage.values));
      }
      __syncwarp();
      if (lane == 0) shared_.ring.empty[cursor_.stage].arrive();
      cursor_.advance(kStages);
    }

#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float scale = (kStorage == Storage::fp8 ? problem_.cache.value_scale : 1) / sum_lanes<1, 4>(total[half]);
      if (own_query + 8 * half >= query_count) continue;
      auto* out =
          reinterpret_cast<std::uint32_t*>(static_cast<T*>(problem_.out) + element_of(piece, own_query + 8 * half));
#pragma unroll
      for (int i = 0; i < 2 * kSteps; ++i) {
        out[4 * i + lane % 4] = pack_pair<T>(sums[4 * i + 2 * half] * scale, sums[4 * i + 2 * half + 1] * scale);
      }
    }
  }

  BOLIDE_DEVICE void load_queries(const Piece& piece, int group, int first_query) {
    constexpr int kRows = kTile * 8 / 128, kTiles = kHeadSize / kTile;
    const int first_row = threadIdx.x % 128 / 8, column = threadIdx.x % 8 * 8;
    uint4 loaded[kRows][kTiles];
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const T* query =
          static_cast<const T*>(problem_.query) + element_of(piece, first_query + first_row + 16 * i) + column;
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) loaded[i][tile] = *reinterpret_cast<const uint4*>(query + tile * kTile);
    }
    sync_warpgroup();
#pragma unroll
    for (int i = 0; i < kRows * kTiles; ++i) {
      *reinterpret_cast<uint4*>(shared_.queries[group][i % kTiles] + in_tile(first_row + 16 * (i / kTiles), column)) =
          loaded[i / kTiles][i % kTiles];
    }
    publish_to_products();
    sync_warpgroup();
  }

  BOLIDE_DEVICE static void score(float (&scores)[kPageSize / 2], TileDescriptor queries, TileDescriptor keys) {
    begin_products();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const int offset = step / 4 * kTileElements + step % 4 * 16;
      multiply<T>(scores, queries + offset, keys + offset, step > 0);
    }
    commit_products();
    wait_for_products<0>();
    pin(scores);
  }

  BOLIDE_DEVICE void mask(float (&scores)[kPageSize / 2], int page, const int (&positions)[2]) const {
    const unsigned window = geometry_.window > 0 ? geometry_.window : INT32_MAX;
    const int first = page + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < kPageSize / 2; ++i) {
      const unsigned distance = positions[i % 4 / 2] - first - (i / 4 * 8 + i % 2);
      if (distance >= window) scores[i] = -INFINITY;
    }
  }

  BOLIDE_DEVICE void add_values(float (&sums)[kHeadSize / 2], float (&maximum)[2], float (&total)[2],
                                float (&scores)[kPageSize / 2], TileDescriptor values) const {
    float scale = score_scale<kStorage>(problem_);
    float highest[2] = {-INFINITY, -INFINITY};
#pragma unroll
    for (int i = 0; i < kPageSize / 2; ++i) highest[i % 4 / 2] = fmaxf(highest[i % 4 / 2], scores[i]);
#pragma unroll
    for (int half = 0; half < 2; ++half) highest[half] = fmaxf(maximum[half], max_lanes<1, 4>(highest[half]) * scale);

    // After the first pages, a query's maximum seldom rises.
    if (__any_sync(kAllLanes, highest[0] > maximum[0] || highest[1] > maximum[1])) {
      float shrink[2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        shrink[half] = fast_exp2(maximum[half] - highest[half]);
        maximum[half] = highest[half];
        total[half] *= shrink[half];
      }
#pragma unroll
      for (int i = 0; i < kHeadSize / 2; ++i) sums[i] *= shrink[i % 4 / 2];
    }

    // A fused multiply-add below would leave the rounding error of a huge maximum in the exponent.
    if (__any_sync(kAllLanes, fmaxf(fabsf(maximum[0]), fabsf(maximum[1])) > 1e6f)) {
#pragma unroll
      for (float& score : scores) score = __fmul_rn(score, scale);
      scale = 1;
    }

    std::uint32_t weights[kPageSize / 16][4];
#pragma unroll
    for (int i = 0; i < kPageSize / 4; ++i) {
      const float first = fast_exp2(fmaf(scores[2 * i], scale, -maximum[i % 2]));
      const float second = fast_exp2(fmaf(scores[2 * i + 1], scale, -maximum[i % 2]));
      total[i % 2] += first + second;
      weights[i / 4][i % 4] = pack_pair<T>(first, second);
    }

    pin(sums);
    begin_products();
#pragma unroll
    for (int step = 0; step < kPageSize / 16; ++step)
      multiply<T>(sums, weights[step], values + step * 16 * kTile, true);
    commit_products();
    wait_for_products<0>();
    pin(sums);
  }

  // The maximum before any key. It is finite so that a page that a query sees nothing of gives zeros and no NaN.
  static constexpr float kLowest = -1e30f;

  const AttentionProblem& problem_;
  const AttentionGeometry& geometry_;
  Shared& shared_;
  Cursor cursor_;
};

template <class Attention>
__global__ void __launch_bounds__(kThreads, 1) wide_attention(const __grid_constant__ AttentionProblem problem) {
  extern __shared__ __align__(1024) char shared[];
  Attention(problem, *reinterpret_cast<typename Attention::Shared*>(shared)).run();
}

}  // namespace

void launch_wide_attention(Queue& queue, const AttentionProblem& problem) {
  with_tensor_core_head(problem, [&]<class T, int kHeadSize, Storage kStorage>() {
    using Attention = WideAttention<T, kHeadSize, kStorage>;
    queue.launch(
        wide_attention<Attention>,
        {.blocks = queue.multiprocessors(), .threads = kThreads, .shared_bytes = sizeof(typename Attention::Shared)},
        problem);
  });
}

}  // namespace bolide::cuda
