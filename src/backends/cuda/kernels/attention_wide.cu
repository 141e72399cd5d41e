// Attention for many queries at once, on wgmma. A piece of work is one tile of queries of one KV head.
//   warpgroups 0 to 2   each have 64 queries, with their results in registers. They run apart from each other, so that
//                       while one computes a softmax or turns to its next piece, the others keep the tensor cores busy
//   warp 12             draws pieces and streams their pages
//   warps 13 to 15      convert pages of codes
#include "backends/cuda/kernels/attention_wide_step.cuh"

namespace bolide::cuda {
namespace {

constexpr int kConsumers = kWideGroups * 128;
constexpr int kThreads = kConsumers + 128;

// The compiler keeps what it knows to be the same in all lanes out of the lanes' scarce registers.
BOLIDE_DEVICE int uniform(int value) { return __shfl_sync(kAllLanes, value, 0); }

template <class T, int kHeadSize, Storage kStorage>
class WideConsumer {
 public:
  using Shared = WideShared<T, kHeadSize, kStorage>;

  BOLIDE_DEVICE WideConsumer(const AttentionProblem& problem, Shared& shared, int group)
      : problem_(problem), geometry_(problem.geometry), shared_(shared), group_(group) {}

  // A piece's queries are on their way while the results of the one before it are stored.
  BOLIDE_DEVICE void run() {
    sums_.clear();
    for (Cursor mail, finished{-1};; finished = mail, mail.advance(Shared::kPieces)) {
      const WidePiece& piece = shared_.mailbox.receive(mail);
      const int queries = uniform(piece.queries);
      if (group_ * kTile < queries) request_queries(piece);
      if (finished.stage >= 0) {
        store(shared_.mailbox.pieces[finished.stage]);
        shared_.mailbox.release(finished);
      }
      if (queries == 0) return;
      attend(piece, group_ * kTile < queries);
    }
  }

 private:
  using Sums = WideSums<T, kHeadSize, kStorage>;
  static constexpr int kRuns = kHeadSize / 32;  // Of 8 dimensions, that a lane moves for each of its queries.

  BOLIDE_DEVICE static int own_query(int half) {
    const unsigned thread = this_thread();
    return thread / 32 * 16 + thread % 32 / 4 + 8 * half;
  }
  BOLIDE_DEVICE int head_of(const WidePiece& piece, int query) const {
    return (piece.kv_head - piece.row_of(query)) * geometry_.group + piece.head_of(query);
  }
  BOLIDE_DEVICE T* own_queries() const { return shared_.queries[group_][0]; }
  BOLIDE_DEVICE T* own_run(int half, int run) const {
    const int dimension = 32 * run + this_thread() % 4 * 8;
    return own_queries() + run / 2 * kTileElements + in_tile(own_query(half) % kTile, dimension % kTile);
  }

  BOLIDE_DEVICE void request_queries(const WidePiece& piece) const {
    sync_warpgroup(group_);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int query = own_query(half);
      const std::int64_t row = locate_row(problem_, piece, piece.row_of(query)).row;
      const T* source = static_cast<const T*>(problem_.query) +
                        (row * geometry_.heads() + head_of(piece, query)) * kHeadSize + this_thread() % 4 * 8;
#pragma unroll
      for (int run = 0; run < kRuns; ++run) start_copy(own_run(half, run), source + 32 * run, query < piece.queries);
    }
  }

  BOLIDE_DEVICE void receive_queries() {
    wait_for_copies();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      scales_[half] = score_scale<kStorage>(problem_);
      if constexpr (Shared::kIsFp8) scales_[half] *= round_query(half);
    }
    publish_to_products();
    sync_warpgroup(group_);
  }

  // Replaces a query by E4M3 codes, at the start of its row of the first tile, and returns their scale.
  BOLIDE_DEVICE float round_query(int half) const {
    struct alignas(16) Run {
      Quad<T> quads[2];
    } runs[kRuns];
    std::uint32_t magnitudes = 0;
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      runs[run] = *reinterpret_cast<const Run*>(own_run(half, run));
#pragma unroll
      for (const Quad<T>& quad : runs[run].quads)
        magnitudes = __vimax3_u16x2(magnitudes, quad.words[0] & 0x7fff7fff, quad.words[1] & 0x7fff7fff);
    }
    const Quad<T> pair{{magnitudes}};
    const float scale = fmaxf(max_lanes<1, 4>(fmaxf(pair.at(0), pair.at(1))), 0x1p-60f) / reach_of(Code::fp8);
    const float inverse = __fdividef(1, scale);
    __syncwarp();
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const auto& [low, high] = runs[run].quads;
      *reinterpret_cast<uint2*>(own_queries() + in_tile(own_query(half) % kTile, 16 * run + this_thread() % 4 * 4)) = {
          nearest_codes(Code::fp8, low.floats() * inverse), nearest_codes(Code::fp8, high.floats() * inverse)};
    }
    return scale;
  }

  BOLIDE_DEVICE void attend(const WidePiece& piece, bool has_queries) {
    if (has_queries) receive_queries();
    const int lowest = uniform(piece.position_of(group_ * kTile)),
              highest = uniform(piece.position_of(group_ * kTile + kTile - 1)), piece_end = uniform(piece.end);
    // What any of this group's queries sees, and where all their windows have begun.
    const int begin = geometry_.first_visible(lowest), end = has_queries ? min(piece_end, highest + 1) : 0;
    const int common_begin = geometry_.first_visible(highest);
    int first = uniform(piece.begin) / kWideKeys * kWideKeys;
    const auto mask = [&]<int kScores>(float(&scores)[kScores]) {
      if (first + 2 * kScores > lowest + 1)
        mask_where(scores, piece, first, [](int key, int own) { return key > own; });
      if (first < common_begin)
        mask_where(scores, piece, first + geometry_.window, [](int key, int own) { return key <= own; });
    };

    for (bool has_earlier = false;; has_earlier = true) {
      const int run_end = problem_.mode.deterministic && has_queries
                              ? min(piece_end, round_up(first + 1, AttentionMode::kFixedRun))
                              : piece_end;
      sums_.clear();
      for (; first < run_end; first += kWideKeys) {
        if (first >= end || first + kWideKeys <= begin) {
          skip_stage();
          skip_stage();
        } else if (first + kPageSize >= end) {
          sums_.template step<kPageSize>(shared_, cursor_, own_queries(), scales_, mask);
        } else {
          sums_.template step<kWideKeys>(shared_, cursor_, own_queries(), scales_, mask);
        }
      }
      sums_.conclude();
      if (has_earlier) add_earlier_runs();
      if (run_end == piece_end) return;
      keep_runs();
    }
  }

  BOLIDE_DEVICE void skip_stage() {
    shared_.ring.wait_until_full(cursor_);
    release_stage(shared_.ring, cursor_);
  }

  // `is_hidden` gets a key's position and a query's, both counted from the same place.
  template <int kScores, class IsHidden>
  BOLIDE_DEVICE static void mask_where(float (&scores)[kScores], const WidePiece& piece, int first,
                                       IsHidden is_hidden) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int own = piece.position_of(own_query(half)) - first - static_cast<int>(this_thread() % 4 * 2);
#pragma unroll
      for (int i = 0; i < kScores / 2; ++i) {
        if (is_hidden(i / 2 * 8 + i % 2, own)) scores[i / 2 * 4 + 2 * half + i % 2] = -INFINITY;
      }
    }
  }

  // A thread's own place after the slots: its statistics, then its sums.
  BOLIDE_DEVICE float4* kept() const {
    auto* all = reinterpret_cast<float4*>(Partial<kHeadSize>::in(problem_, problem_.room.slots, 0));
    return all + (blockIdx.x * (Sums::kCount / 4 + 1) * kConsumers + this_thread());
  }

  BOLIDE_DEVICE void keep_runs() const {
    float4* own = kept();
    const auto& [first, second] = sums_.softmax;
    own[0] = {first.reference, first.total, second.reference, second.total};
#pragma unroll
    for (int i = 0; i < Sums::kCount; i += 4)
      own[(1 + i / 4) * kConsumers] = {sums_.sums[i], sums_.sums[i + 1], sums_.sums[i + 2], sums_.sums[i + 3]};
  }

  BOLIDE_DEVICE void add_earlier_runs() {
    const float4* own = kept();
    const float4 statistics = own[0];
    const PartMerger first({statistics.x, statistics.y}, sums_.softmax[0]),
        second({statistics.z, statistics.w}, sums_.softmax[1]);
    sums_.softmax[0] = first.merged;
    sums_.softmax[1] = second.merged;
#pragma unroll
    for (int i = 0; i < Sums::kCount; i += 4) {
      const float4 earlier = own[(1 + i / 4) * kConsumers];
      float* sums = sums_.sums + i;
      sums[0] = first(earlier.x, sums[0]);
      sums[1] = first(earlier.y, sums[1]);
      sums[2] = second(earlier.z, sums[2]);
      sums[3] = second(earlier.w, sums[3]);
    }
  }

  BOLIDE_DEVICE void store(const WidePiece& piece) const {
    const int queries = uniform(piece.queries), part = uniform(piece.part);
    if (group_ * kTile >= queries) return;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int query = own_query(half), head = head_of(piece, query);
      const Merge place = locate_row(problem_, piece, piece.row_of(query));
      if (part < 0) {
        const float scale = normalizer(problem_, sums_.softmax[half].total);
        const std::int64_t element = (std::int64_t{place.row} * geometry_.heads() + head) * kHeadSize;
        if (problem_.out_scales) {
          sums_.store_codes(half, scale, static_cast<std::uint8_t*>(problem_.out) + element, query < queries);
          if (head == 0) problem_.out_scales[place.row] = problem_.code_scale;
        } else {
          sums_.store_floats(half, scale, static_cast<T*>(problem_.out) + element, query < queries);
        }
      } else if (query < queries) {
        Partial<kHeadSize>& partial = *Partial<kHeadSize>::in(problem_, place.first_slot + part, head);
        partial.softmax = sums_.softmax[half];
        sums_.store_sums(half, partial.sums);
      }
      __syncwarp();
    }
  }

  const AttentionProblem& problem_;
  const AttentionGeometry& geometry_;
  Shared& shared_;
  int group_;
  Cursor cursor_;
  Sums sums_;
  float scales_[2];
};

template <class T, int kHeadSize, Storage kStorage>
__global__ void __launch_bounds__(kThreads, 1) wide_attention(const __grid_constant__ AttentionProblem problem) {
  using Shared = WideShared<T, kHeadSize, kStorage>;
  static_assert(sizeof(Shared) <= 227 * 1024);
  extern __shared__ __align__(1024) char memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  const int pieces = problem.plan->tile_count * problem.geometry.kv_heads, blocks = problem.plan->wide_blocks;
  if (blockIdx.x > 0 && blockIdx.x >= min(pieces, blocks)) return;
  if (threadIdx.x < 32) shared.initialize();
  __syncthreads();
  const int warp = uniform_warp();
  if (warp < kConsumers / 32) {
    grow_registers<160>();
    // In this order, so that the narrow kernel finds its inputs ready without waiting for this one.
    wait_for_inputs();
    let_next_kernel_start();
    WideConsumer<T, kHeadSize, kStorage>(problem, shared, warp / 4).run();
  } else {
    shrink_registers<32>();
    if (warp == kConsumers / 32) {
      WideProducer<T, kHeadSize, kStorage>(problem, shared).run({&problem.plan->wide_draws, pieces, blocks, true});
    } else if constexpr (Shared::kIsCoded) {
      WideConverter<T, kHeadSize, kStorage>(shared, warp - kConsumers / 32 - 1).run();
    }
  }
}

}  // namespace

void launch_wide_attention(Queue& queue, const AttentionProblem& problem) {
  with_tensor_core_head(problem, [&]<class T, int kHeadSize, Storage kStorage>() {
    queue.launch(wide_attention<T, kHeadSize, kStorage>,
                 {.blocks = queue.multiprocessors(),
                  .threads = kThreads,
                  .shared_bytes = sizeof(WideShared<T, kHeadSize, kStorage>)},
                 problem);
  });
}

}  // namespace bolide::cuda
