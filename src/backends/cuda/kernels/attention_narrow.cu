// Attention for single rows, which is bound by memory. A piece of work is one segment of a context for up to 8 query
// heads of one KV head. Tokens are the rows of each product and heads its 8 columns.
//   warps 0 to 3   each take 16 tokens of every page, with a running softmax of their own, and merge at the end
//   warp 4         draws pieces and streams their pages, those of earlier steps even before the queries exist
// After the wide kernel it runs beside that, on the multiprocessors that are left. It is then launched only once its
// inputs are ready, and one block waits at the end, so that whoever waits for this kernel waits for both.
#include "backends/cuda/kernels/attention_partials.cuh"
#include "backends/cuda/kernels/attention_slices.cuh"

namespace bolide::cuda {
namespace {

constexpr int kWarps = kPageSize / kSlice;
constexpr int kConsumers = kWarps * 32;
constexpr int kHeads = AttentionGeometry::kNarrowHeads;

template <class T, int kHeadSize, Storage kStorage, bool kOnHopper = kIsHopper>
class NarrowAttention {
 public:
  using Stage = typename Slices<T, kHeadSize, kStorage>::Stage;
  static constexpr int kStages = (kOnHopper ? 768 : 512) / (kHeadSize * sizeof(typename Stage::Element));

  struct Piece {
    Segment segment;
    int block, kv_head, first_head;
    int heads;  // None in the piece after the last.
  };

  struct Shared {
    Stage stages[kStages];
    float maximum[kWarps][kHeads], total[kWarps][kHeads];
    // Warps meet in two rounds, which halves this and so leaves room for a second block.
    alignas(16) float sums[kWarps / 2][kHeads][kHeadSize + 4];
    Ring<kStages> ring;
    Mailbox<Piece, kStages> mailbox;
    bool is_last;
  };
  static_assert(sizeof(Shared) <= (kOnHopper ? 113 : 99) * 1024);

  BOLIDE_DEVICE NarrowAttention(const AttentionProblem& problem, Shared& shared)
      : problem_(problem),
        geometry_(problem.geometry),
        shared_(shared),
        pieces_(problem.plan->segment_count * geometry_.narrow_blocks_per_segment()) {}

  BOLIDE_DEVICE void run() {
    let_next_kernel_start();
    // Block 0 always has work, and its wait keeps the kernel from finishing before the one before it.
    if (blockIdx.x >= pieces_) return;
    if (threadIdx.x < 32) {
      shared_.ring.initialize(kWarps);
      shared_.mailbox.ring.initialize(kWarps);
    }
    __syncthreads();
    uniform_warp() == kWarps ? produce() : consume();
  }

 private:
  static constexpr int kSteps = kHeadSize / 16;

  // Beside the wide kernel, blocks may start late, so none has a piece of its own.
  BOLIDE_DEVICE void produce() {
    const bool is_beside_wide = problem_.mode.wide;
    const Dealer dealer{&problem_.plan->narrow_draws, pieces_, min(pieces_, static_cast<int>(gridDim.x)),
                        !is_beside_wide};
    PageProducer<Stage, kStages, kSlice> producer(problem_, shared_.stages, shared_.ring, is_beside_wide);
    Cursor mail;
    for (int index = dealer.first(); index < pieces_; index = dealer.draw()) {
      const Piece piece = piece_at(index);
      const Segment& segment = piece.segment;
      shared_.mailbox.post(mail, piece);
      if (threadIdx.x % 32 == 0) prefetch_bulk(query_of(piece, 0), piece.heads * kHeadSize * sizeof(T));
      producer.stream(segment.first_page, piece.kv_head, segment.begin, segment.end, segment.position);
      if (dealer.has_draws()) producer.wait();
    }
    shared_.mailbox.post(mail, {});
  }

  BOLIDE_DEVICE void consume() {
    Cursor mail;
    Piece piece = shared_.mailbox.receive(mail);
    if (!problem_.mode.wide) {
      send_for(piece);
      wait_for_inputs();
    }
    for (; piece.heads > 0; piece = shared_.mailbox.receive(mail)) {
      shared_.mailbox.release(mail);
      attend(piece);
      merge_warps(piece);
    }
    if (blockIdx.x == 0) wait_for_inputs();
  }

  BOLIDE_DEVICE Piece piece_at(int index) const {
    const int blocks = geometry_.narrow_blocks_per_segment(), per_kv_head = geometry_.narrow_blocks_per_kv_head();
    const int block = index % blocks, kv_head = block / per_kv_head, in_group = block % per_kv_head * kHeads;
    return {problem_.plan->segments()[index / blocks], block, kv_head, kv_head * geometry_.group + in_group,
            min(kHeads, geometry_.group - in_group)};
  }

  BOLIDE_DEVICE const T* query_of(const Piece& piece, int head) const {
    return static_cast<const T*>(problem_.query) +
           (std::int64_t{piece.segment.row} * geometry_.heads() + piece.first_head + head) * kHeadSize;
  }
  BOLIDE_DEVICE const T* own_query(const Piece& piece) const {
    return query_of(piece, min(static_cast<int>(threadIdx.x % 32 / 4), piece.heads - 1));
  }

  // With little work, what counts is the chain after the wait. Pages that the ring cannot take yet, the one being
  // written among them, can already come as far as L2. Naming the query gets its address worked out and translated.
  BOLIDE_DEVICE void send_for(const Piece& piece) const {
    constexpr int kFewPieces = 64, kPages = 8;
    prefetch(own_query(piece));
    const int index = (piece.segment.end - 1) / kPageSize - static_cast<int>(threadIdx.x);
    if (pieces_ > kFewPieces || threadIdx.x >= kPages || index < piece.segment.begin / kPageSize) return;
    const int page = problem_.step->pages()[piece.segment.first_page + index];
    prefetch_bulk(page_in<Stage>(problem_.cache, page, piece.kv_head), kPageBytes<Stage>);
  }

  BOLIDE_DEVICE void attend(const Piece& piece) {
    const int first_in_page = threadIdx.x / 32 * kSlice;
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
      release_stage(shared_.ring, cursor_);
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
    constexpr int kQuads = kHeadSize / 4;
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
    for (int i = threadIdx.x; i < piece.heads * kQuads; i += kConsumers) {
      const int head = i / kQuads, column = i % kQuads * 4;
      const float maximum = block_maximum(head);
      float total = 0;
#pragma unroll
      for (int other = 0; other < kWarps; ++other)
        total += shared_.total[other][head] * fast_exp2(shared_.maximum[other][head] - maximum);
      const float4 sum = load_quad<float>(shared_.sums[0][head], column).floats() +
                         load_quad<float>(shared_.sums[1][head], column).floats();
      if (segment.slot < 0) {
        store_result<T, kHeadSize>(problem_, segment.row, piece.first_head + head, column, sum, total);
      } else {
        Partial<kHeadSize>& partial = *Partial<kHeadSize>::in(problem_, segment.slot, piece.first_head + head);
        store_quad<float>(partial.sums, column, sum);
        if (column == 0) partial.softmax = {maximum, total};
      }
    }
    sync_warpgroup();
    if (segment.parts == 0 || !is_last_part(piece)) return;
    for (int i = threadIdx.x; i < piece.heads * kQuads; i += kConsumers) {
      merge_parts<T, kHeadSize>(problem_, {segment.row, segment.first_slot, segment.parts},
                                piece.first_head + i / kQuads, i % kQuads * 4);
    }
  }

  BOLIDE_DEVICE bool is_last_part(const Piece& piece) {
    if (threadIdx.x == 0) {
      unsigned before;
      const unsigned last = piece.segment.parts - 1;
      const int counter = piece.segment.first_slot * geometry_.narrow_blocks_per_segment() + piece.block;
      // The increment wraps to zero at the last arrival.
      asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                   : "=r"(before)
                   : "l"(problem_.plan->arrivals + counter), "r"(last)
                   : "memory");
      shared_.is_last = before == last;
    }
    sync_warpgroup();
    return shared_.is_last;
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

template <class T, int kHeadSize, Storage kStorage>
__global__ void __launch_bounds__(kConsumers + 32, 2)
    narrow_attention(const __grid_constant__ AttentionProblem problem) {
  extern __shared__ __align__(1024) char shared[];
  using Attention = NarrowAttention<T, kHeadSize, kStorage>;
  Attention(problem, *reinterpret_cast<typename Attention::Shared*>(shared)).run();
}

}  // namespace

void launch_narrow_attention(Queue& queue, const AttentionProblem& problem, int most_rows) {
  // With few rows, a second block on each multiprocessor would only keep the next kernel from starting early.
  const bool few = most_rows * problem.geometry.narrow_blocks_per_segment() <= queue.multiprocessors();
  with_tensor_core_head(problem, [&]<class T, int kHeadSize, Storage kStorage>() {
    constexpr int kOnHopper = sizeof(typename NarrowAttention<T, kHeadSize, kStorage, true>::Shared),
                  kElsewhere = sizeof(typename NarrowAttention<T, kHeadSize, kStorage, false>::Shared);
    queue.launch(narrow_attention<T, kHeadSize, kStorage>,
                 {.blocks = queue.multiprocessors() * (few ? 1 : 2),
                  .threads = kConsumers + 32,
                  .shared_bytes = queue.is_hopper() ? kOnHopper : kElsewhere,
                  .takes_all_shared = !few},
                 problem);
  });
}

}  // namespace bolide::cuda
