// Attention for single rows, which is bound by memory. A piece of work is one segment of a context for up to 8 query
// heads of one KV head. Tokens are the rows of each product and heads its 8 columns.
//   warps 0 to 3   each take 16 tokens of every page, with a running softmax of their own, and merge at the end
//   warp 4         streams pages, those of earlier steps even before the queries exist
#include "backends/cuda/kernels/attention_slices.cuh"

namespace bolide::cuda {
namespace {

constexpr int kWarps = kPageSize / kSlice;
constexpr int kConsumers = kWarps * 32;
constexpr int kHeads = AttentionGeometry::kNarrowHeads;

template <class T, int kHeadSize, Storage kStorage>
class NarrowAttention {
 public:
  using Stage = typename Slices<T, kHeadSize, kStorage>::Stage;
  static constexpr int kStages = 768 / (kHeadSize * sizeof(typename Stage::Element));

  struct Shared {
    Stage stages[kStages];
    float maximum[kWarps][kHeads], total[kWarps][kHeads];
    // Warps meet in two rounds, which halves this and so leaves room for a second block.
    alignas(16) float sums[kWarps / 2][kHeads][kHeadSize + 4];
    Ring<kStages> ring;
    bool is_last;
  };
  static_assert(sizeof(Shared) <= 113 * 1024);

  BOLIDE_DEVICE NarrowAttention(const AttentionProblem& problem, Shared& shared)
      : problem_(problem),
        geometry_(problem.geometry),
        shared_(shared),
        pieces_(problem.plan->segment_count * geometry_.narrow_blocks_per_segment()) {}

  BOLIDE_DEVICE void run() {
    let_next_kernel_start();
    // Block 0 always has work, and its wait keeps the kernel from finishing before the one before it.
    if (blockIdx.x >= pieces_) return;
    if (threadIdx.x < 32) shared_.ring.initialize(kWarps);
    __syncthreads();
    if (uniform_warp() == kWarps) {
      PageProducer<Stage, kStages, kSlice> producer(problem_, shared_.stages, shared_.ring, /*read_once=*/true);
      for (int index = blockIdx.x; index < pieces_; index += gridDim.x) {
        const Piece piece = piece_at(index);
        const Segment& segment = piece.segment;
        producer.stream(segment.first_page, piece.kv_head, segment.begin, segment.end, segment.position);
      }
    } else {
      Piece piece = piece_at(blockIdx.x);
      send_for(piece);
      wait_for_inputs();
      for (int index = blockIdx.x + gridDim.x;; index += gridDim.x) {
        Piece next = piece;
        if (index < pieces_) next = piece_at(index);
        attend(piece);
        merge_warps(piece);
        if (index >= pieces_) break;
        piece = next;
      }
    }
  }

 private:
  static constexpr int kSteps = kHeadSize / 16;
  static constexpr int kQuads = kHeadSize / 4;
  using Partial = PartialAttention<kHeadSize>;

  struct Piece {
    Segment segment;
    int block, kv_head, heads;
    std::int64_t first_element;  // In the queries and the output.
  };

  BOLIDE_DEVICE Piece piece_at(int index) const {
    const int blocks = geometry_.narrow_blocks_per_segment(), per_kv_head = geometry_.narrow_blocks_per_kv_head();
    const Segment segment = problem_.plan->segments()[index / blocks];
    const int block = index % blocks, kv_head = block / per_kv_head, first_head = block % per_kv_head * kHeads;
    return {segment, block, kv_head, min(kHeads, geometry_.group - first_head),
            (std::int64_t{segment.row} * geometry_.heads() + kv_head * geometry_.group + first_head) * kHeadSize};
  }

  BOLIDE_DEVICE const T* own_query(const Piece& piece) const {
    const int lane = threadIdx.x % 32;
    return static_cast<const T*>(problem_.query) + piece.first_element + min(lane / 4, piece.heads - 1) * kHeadSize;
  }

  // With little work, what counts is the chain after the wait. Pages that the ring cannot take yet, the one being
  // written among them, can already come as far as L2. Naming the query gets its address worked out and translated.
  BOLIDE_DEVICE void send_for(const Piece& piece) const {
    constexpr int kFewPieces = 64, kPages = 8;
    prefetch(own_query(piece));
    const int index = (piece.segment.end - 1) / kPageSize - static_cast<int>(threadIdx.x);
    if (pieces_ > kFewPieces || threadIdx.x >= kPages || index < piece.segment.begin / kPageSize) return;
    prefetch_page<Stage>(problem_.cache, problem_.step->pages()[piece.segment.first_page + index], piece.kv_head);
  }

  BOLIDE_DEVICE void attend(const Piece& piece) {
    const int lane = threadIdx.x % 32, first_in_page = threadIdx.x / 32 * kSlice;
    const Segment& segment = piece.segment;
    slices_.start(problem_, own_query(piece));
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) sums_[i / 4][i % 4] = 0;
    maximum_[0] = maximum_[1] = -INFINITY;
    total_[0] = total_[1] = 0;

    for (int page = segment.begin / kPageSize * kPageSize; page < segment.end; page += kPageSize) {
      shared_.ring.wait_until_full(cursor_);
      const int first = page + first_in_page;
      if (first < segment.end && first + kSlice > segment.begin) {
        attend_slice(shared_.stages[cursor_.stage], first_in_page, segment.begin - first, segment.end - first);
      }
      __syncwarp();
      if (lane == 0) shared_.ring.empty[cursor_.stage].arrive();
      cursor_.advance(kStages);
    }
  }

  // Tokens `begin` up to `end` of the slice count, and there is at least one.
  BOLIDE_DEVICE void attend_slice(const Stage& stage, int first_in_page, int begin, int end) {
    const int token = threadIdx.x % 32 / 4;
    const bool counts[2] = {token >= begin && token < end, token + 8 >= begin && token + 8 < end};
    float scores[4], shrink[2];
    slices_.score(scores, stage, first_in_page);
#pragma unroll
    for (int i = 0; i < 4; ++i) scores[i] = counts[i / 2] ? scores[i] : -INFINITY;
#pragma unroll
    for (int head = 0; head < 2; ++head) {
      const float maximum = fmaxf(maximum_[head], max_lanes<4>(fmaxf(scores[head], scores[head + 2])));
      shrink[head] = fast_exp2(maximum_[head] - maximum);
      maximum_[head] = maximum;
      scores[head] = fast_exp2(scores[head] - maximum);
      scores[head + 2] = fast_exp2(scores[head + 2] - maximum);
      total_[head] = total_[head] * shrink[head] + scores[head] + scores[head + 2];
    }
    slices_.add_values(sums_, shrink, scores, counts, stage, first_in_page);
  }

  BOLIDE_DEVICE float block_maximum(int head) const {
    float maximum = shared_.maximum[0][head];
#pragma unroll
    for (int warp = 1; warp < kWarps; ++warp) maximum = fmaxf(maximum, shared_.maximum[warp][head]);
    return maximum;
  }

  BOLIDE_DEVICE void merge_warps(const Piece& piece) {
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, first_head = lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      total_[i] = sum_lanes<4>(total_[i]);
      if (lane < 4) {
        shared_.maximum[warp][first_head + i] = maximum_[i];
        shared_.total[warp][first_head + i] = total_[i];
      }
    }
    sync_warpgroup();
    const float shrink[2] = {fast_exp2(maximum_[0] - block_maximum(first_head)) * slices_.unit(),
                             fast_exp2(maximum_[1] - block_maximum(first_head + 1)) * slices_.unit()};
#pragma unroll
    for (int round = 0; round < 2; ++round) {
      if (warp % 2 == round) {
#pragma unroll
        for (int i = 0; i < 4 * kSteps; ++i) {
          float& sum = shared_.sums[warp / 2][first_head + i % 2][slices_.dimension_of(i / 4, i % 4)];
          sum = sums_[i / 4][i % 4] * shrink[i % 2] + (round ? sum : 0);
        }
      }
      sync_warpgroup();
    }

    const Segment& segment = piece.segment;
    Partial* partials = static_cast<Partial*>(problem_.partials) + first_partial(piece);
    for (int i = threadIdx.x; i < piece.heads * kQuads; i += kConsumers) {
      const int head = i / kQuads, column = i % kQuads * 4;
      const float maximum = block_maximum(head);
      float total = 0;
#pragma unroll
      for (int other = 0; other < kWarps; ++other)
        total += shared_.total[other][head] * fast_exp2(shared_.maximum[other][head] - maximum);
      const float4 sum = load_quad<float>(shared_.sums[0][head], column).floats() +
                         load_quad<float>(shared_.sums[1][head], column).floats();
      if (segment.parts == 1) {
        store_quad<T>(problem_.out, piece.first_element + 4 * i, sum * (1 / total));
      } else {
        Partial& partial = partials[segment.part];
        store_quad<float>(partial.sums[head], column, sum);
        if (column == 0) {
          partial.maximum[head] = maximum;
          partial.total[head] = total;
        }
      }
    }
    sync_warpgroup();
    if (segment.parts > 1 && is_last_part(piece)) merge_parts(piece, partials);
  }

  // A block's partial results for one row lie side by side.
  BOLIDE_DEVICE int first_partial(const Piece& piece) const {
    return piece.segment.first_partial * geometry_.narrow_blocks_per_segment() + piece.block * piece.segment.parts;
  }

  BOLIDE_DEVICE bool is_last_part(const Piece& piece) {
    if (threadIdx.x == 0) {
      unsigned before;
      const unsigned last = piece.segment.parts - 1;
      // The increment wraps to zero at the last arrival.
      asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                   : "=r"(before)
                   : "l"(problem_.plan->arrivals + first_partial(piece)), "r"(last)
                   : "memory");
      shared_.is_last = before == last;
    }
    sync_warpgroup();
    return shared_.is_last;
  }

  BOLIDE_DEVICE void merge_parts(const Piece& piece, const Partial* partials) {
    constexpr int kAtOnce = 8;
    for (int i = threadIdx.x; i < piece.heads * kQuads; i += kConsumers) {
      const int head = i / kQuads, parts = piece.segment.parts;
      float maximum = -INFINITY, total = 0;
      float4 sum{};
      for (int first = 0; first < parts; first += kAtOnce) {
        float maxima[kAtOnce], totals[kAtOnce], highest = maximum;
        float4 sums[kAtOnce];
#pragma unroll
        for (int j = 0; j < kAtOnce; ++j) {
          const Partial& partial = partials[min(first + j, parts - 1)];
          maxima[j] = __ldcg(partial.maximum + head);
          totals[j] = __ldcg(partial.total + head);
          sums[j] = __ldcg(reinterpret_cast<const float4*>(partial.sums) + i);
          highest = fmaxf(highest, maxima[j]);
        }
        const float shrink = fast_exp2(maximum - highest);
        maximum = highest;
        total *= shrink;
        sum = sum * shrink;
#pragma unroll
        for (int j = 0; j < kAtOnce; ++j) {
          const float weight = first + j < parts ? fast_exp2(maxima[j] - maximum) : 0;
          total += totals[j] * weight;
          sum = sum + sums[j] * weight;
        }
      }
      store_quad<T>(problem_.out, piece.first_element + 4 * i, sum * (1 / total));
    }
  }

  const AttentionProblem& problem_;
  const AttentionGeometry& geometry_;
  Shared& shared_;
  int pieces_;
  Cursor cursor_;
  Slices<T, kHeadSize, kStorage> slices_;
  // For two heads. Scores are in base 2.
  float sums_[kSteps][4], maximum_[2], total_[2];
};

template <class Attention>
__global__ void __launch_bounds__(kConsumers + 32, 2)
    narrow_attention(const __grid_constant__ AttentionProblem problem) {
  extern __shared__ __align__(1024) char shared[];
  Attention(problem, *reinterpret_cast<typename Attention::Shared*>(shared)).run();
}

}  // namespace

void launch_narrow_attention(Queue& queue, const AttentionProblem& problem, int most_rows) {
  // With few rows, a second block on each multiprocessor would only keep the next kernel from starting early.
  const bool few = most_rows * problem.geometry.narrow_blocks_per_segment() <= queue.multiprocessors();
  with_tensor_core_head(problem, [&]<class T, int kHeadSize, Storage kStorage>() {
    using Attention = NarrowAttention<T, kHeadSize, kStorage>;
    queue.launch(narrow_attention<Attention>,
                 {.blocks = queue.multiprocessors() * (few ? 1 : 2),
                  .threads = kConsumers + 32,
                  .shared_bytes = sizeof(typename Attention::Shared)},
                 problem);
  });
}

}  // namespace bolide::cuda
