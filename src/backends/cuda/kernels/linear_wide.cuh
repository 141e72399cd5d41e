// Linear on wgmma. Weights are the 64-row operand and tokens the N side, so one kernel spans 16 to 256 tokens a block.
// Encoded weights are decoded from shared memory into registers; the others are read by the tensor cores as they lie.
//   consumer groups   multiply, scale, and stage the sums in shared memory
//   next warp         requests weights, even before the previous kernel has finished
//   next warp         requests x
//   two spare warps   find each token's scale
// Blocks are persistent, except when they split the depth: then each has one piece of work. With two groups, the spare
// warps run the epilogue of all but the last piece, beside the next piece's products. Otherwise the consumers do.
//
// The epilogue is chosen at run time, and so is the type of unencoded weights, which keeps the number of kernels small.
#pragma once

#include "backends/cuda/kernels/linear_wide_product.cuh"
#include "backends/cuda/kernels/linear_wide_sums.cuh"

namespace bolide::cuda {

template <class T, class Decoder, int kTokens, int kGroups>
class WideLinear {
 public:
  static constexpr LinearShape kShape{kTokens, kGroups};
  static constexpr int kBlocksPerMultiprocessor = kShape.is_small() ? 2 : 1;
  static constexpr int kThreads = (kGroups + 1) * 128;

  BOLIDE_DEVICE WideLinear(const WideLinearParameters& parameters, char* shared)
      : parameters_(parameters),
        problem_(parameters.problem),
        tiling_(parameters.tiling),
        fixed_(*reinterpret_cast<Fixed*>(shared)),
        stages_(shared + kShape.fixed_bytes()),
        product_(parameters, stages_, fixed_.rings) {}

  BOLIDE_DEVICE void run() {
    const int warp = uniform_warp();
    if (warp == 0) {
      if (threadIdx.x == 0) {
        fixed_.vacant.initialize(kSpareThreads);
        fixed_.staged.initialize(kGroups * 128);
      }
      fixed_.rings.weights.initialize(kGroups * 4);
      fixed_.rings.x.initialize(kGroups * 4 * (is_paired() ? 2 : 1));
    }
    is_paired() ? sync_cluster() : __syncthreads();
    let_next_kernel_start();

    if (warp < kGroups * 4) {
      if constexpr (kMovesRegisters) grow_registers<kConsumerRegisters>();
      consume(warp / 4);
    } else {
      if constexpr (kMovesRegisters) shrink_registers<(kGroups > 1 ? 504 : 256) - kGroups * kConsumerRegisters>();
      if (threadIdx.x == kGroups * 128) request_weights();
      if (threadIdx.x == kGroups * 128 + 32) request_x();
      if (warp > kGroups * 4 + 1) assist();
    }
  }

 private:
  static constexpr int kXTiles = kShape.x_tiles();
  static constexpr int kSpareThreads = 64;
  static constexpr bool kMovesRegisters = kGroups > 1 || kShape.is_small();
  static constexpr int kConsumerRegisters = kGroups == 1 ? 184 : is_decoded(Decoder::kEncoding) ? 200 : 176;

  struct Fixed {
    float scales[2][kTokens];  // Pieces of work take them in turn.
    WideRings rings;
    Barrier vacant;  // The spare warps are done with what was staged, and the next scales are there.
    Barrier staged;
  };
  static_assert(sizeof(Fixed) <= kShape.fixed_bytes());

  struct Work {
    int first_tile;  // May be past the end, in a pair's second block.
    int first_token;
    bool is_last;
  };

  BOLIDE_DEVICE int tokens() const { return kShape.is_small() ? kTokens : tiling_.tokens; }
  BOLIDE_DEVICE bool is_paired() const { return kGroups > 1 && tiling_.paired; }
  BOLIDE_DEVICE static int rank() { return cluster_rank(); }
  // Where this block's part of the depth begins, or with 1, ends.
  BOLIDE_DEVICE int slab_bound(int end) const {
    return problem_.layout.slabs * ((is_paired() ? 0 : rank()) + end) / tiling_.splits;
  }

  template <class Visit>
  BOLIDE_DEVICE void for_each_work(Visit visit) const {
    const int token_tiles = divide_up(problem_.rows, tokens()), stride = __clusterGridDimInClusters().x,
              units = divide_up(divide_up(problem_.tiles(), kGroups), is_paired() ? 2 : 1);
    for (int index = __clusterIdx().x; index < units * token_tiles; index += stride) {
      int unit = index, token_tile = 0;
      if (token_tiles > 1) {
        const int band_start = index / (tiling_.band * units) * tiling_.band, within = index - band_start * units;
        const int band = min(tiling_.band, token_tiles - band_start);
        unit = within / band;
        token_tile = band_start + within % band;
      }
      visit(Work{(is_paired() ? 2 * unit + rank() : unit) * kGroups, token_tile * tokens(),
                 index + stride >= units * token_tiles});
    }
  }

  // Calls request(work, tile of depth, stage) for each stage as soon as it is free.
  template <class Request>
  BOLIDE_DEVICE void fill_stages(Ring<LinearStages::kMost>& ring, int stages, int tiles_per_stage, Request request) {
    const int first = 2 * slab_bound(0), end = 2 * slab_bound(1);
    Cursor cursor;
    for_each_work([&](Work work) BOLIDE_INLINE {
#pragma unroll 1
      for (int tile = first; tile < end; tile += tiles_per_stage, cursor.advance(stages)) {
        ring.wait_until_empty(cursor);
        request(work, tile, cursor.stage);
      }
    });
  }

  BOLIDE_DEVICE void request_weights() {
    const LinearStages& stages = parameters_.stages;
    auto& ring = fixed_.rings.weights;
    constexpr bool kDecodes = is_decoded(Decoder::kEncoding);
    const std::uint64_t policy = cache_policy(/*read_once=*/problem_.rows <= tokens());
    Cursor oldest;
    int requested = 0;
    fill_stages(ring, stages.weights, kDecodes ? 2 : kXTiles, [&](Work work, int tile, int stage) {
      if (stages.weights_in_flight < stages.weights && ++requested > stages.weights_in_flight) {
        if (requested > stages.weights) ring.wait_until_full(oldest);
        oldest.advance(stages.weights);
      }
      ring.full[stage].arrive_expecting(stages.weight_bytes);
      for (int i = 0; i < (kDecodes ? 1 : kXTiles); ++i) {
        copy_box_3d(product_.weight_stage(stage) + i * kGroups * kTileElements * sizeof(T), &parameters_.weight,
                    tile + i, work.first_tile * kStripsPerTile, ring.full[stage], policy);
      }
    });
  }

  BOLIDE_DEVICE void request_x() {
    prefetch_tensor_map(&parameters_.x);
    if (!problem_.addend) wait_for_inputs();
    fill_stages(fixed_.rings.x, parameters_.stages.x, kXTiles, [&](Work work, int tile, int stage) {
      Barrier& full = fixed_.rings.x.full[stage];
      full.arrive_expecting(product_.x_bytes());
#pragma unroll
      for (int i = 0; i < kXTiles; ++i) {
        T* x = product_.x_stage(stage) + i * kTokens * kTile;
        if (is_paired()) {
          const int own = rank() * tokens() / 2;
          copy_box_to_pair(x + own * kTile, &parameters_.x, (tile + i) * kTile, work.first_token + own, full);
        } else {
          copy_box(x, &parameters_.x, (tile + i) * kTile, work.first_token, full);
        }
      }
    });
  }

  // Float32 sums are handed over in two parts, since there is room for only half of them.
  BOLIDE_DEVICE int parts() const { return kShape.overlaps() && problem_.float32_result ? 2 : 1; }

  BOLIDE_DEVICE StagedTile<T> handed_over(Work work, int group, int part, const float* scales) const {
    const int count = tokens() >> (parts() - 1), first = work.first_token + part * count;
    return {stages_ + parameters_.stages.ring_bytes() + group * parameters_.stages.staged_bytes,
            problem_.float32_result, first, min(first + count, problem_.rows), scales + part * count};
  }

  BOLIDE_DEVICE StagedTile<T> in_stages(Work work, int group, const float* scales) const {
    return {stages_ + group * tokens() * kTile * sizeof(float),
            stages_float32(problem_, tiling_),
            work.first_token,
            min(work.first_token + tokens(), problem_.rows),
            scales,
            {tiling_.splits, is_paired() ? 0 : rank()}};
  }

  // Only residuals and rotations have loads to overlap, and a plain epilogue's code is long.
  template <int kTeam, int kMostAtOnce, class Wait>
  BOLIDE_DEVICE void finish(int tile, const StagedTile<T>& staged, Wait wait) const {
    with_epilogue(problem_.epilogue, [&](auto kind) BOLIDE_INLINE {
      constexpr Epilogue kKind = decltype(kind)::kKind;
      constexpr int kUseful = kKind == Epilogue::plain ? 1 : kKind == Epilogue::gate ? 2 : 4;
      finish_tile < T, kKind, kTeam, kUseful<kMostAtOnce ? kUseful : kMostAtOnce>(problem_, tile, staged, wait);
    });
  }

  BOLIDE_DEVICE void assist() {
    const int thread = threadIdx.x - (kThreads - kSpareThreads);
    // The epilogue's constants would otherwise come from far away, just when nothing can hide it.
    for (int feature = (blockIdx.x * kSpareThreads + thread) * 8; problem_.next_gain && feature < problem_.features;
         feature += gridDim.x * kSpareThreads * 8)
      prefetch(problem_.next_gain + feature);
    if (!problem_.addend) wait_for_inputs();
    int turn = 0, parity = 0, scaled_token = -1, other_scaled_token = -1;
    for_each_work([&](Work work) BOLIDE_INLINE {
      float* scales = fixed_.scales[turn];
      if (scaled_token != work.first_token) find_scales<kSpareThreads>(problem_, work.first_token, tokens(), scales);
      scaled_token = other_scaled_token;
      other_scaled_token = work.first_token;
      turn ^= 1;
#pragma unroll 1
      for (int part = 0; part < parts(); ++part, parity ^= 1) {
        fixed_.vacant.arrive();
        if (work.is_last) return kShape.overlaps() ? prefetch_residual(work) : void();
        fixed_.staged.wait(parity);
        if constexpr (kShape.overlaps()) {
          const int group = uniform_warp() % 2;
          const StagedTile<T> staged = handed_over(work, group, part, scales);
          wait_for_inputs();
          if (staged.first_token < staged.end_token)
            finish<32, is_decoded(Decoder::kEncoding) ? 2 : 4>(work.first_tile + group, staged, [] {});
        }
      }
    });
  }

  // Slowly, or the main loop's loads would queue behind it.
  BOLIDE_DEVICE void prefetch_residual(Work work) const {
    const unsigned thread = this_thread() % kSpareThreads;
    const int feature = (work.first_tile + thread % 2) * kTile, end = min(work.first_token + tokens(), problem_.rows);
    if (!problem_.residual || feature >= problem_.features) return;
    for (int token = work.first_token + thread / 2; token < end; token += kSpareThreads / 2) {
      __nanosleep((slab_bound(1) - slab_bound(0)) * 48);
      prefetch(static_cast<const T*>(problem_.residual) + std::int64_t{token} * problem_.features + feature);
    }
  }

  BOLIDE_DEVICE void consume(int group) {
    int turn = 0, parity = 0;
    const auto wait_until_vacant = [&] {
      fixed_.vacant.wait(parity);
      parity ^= 1;
    };
    for_each_work([&](Work work) BOLIDE_INLINE {
      const int tile = work.first_tile + group;
      const float* scales = fixed_.scales[turn];
      turn ^= 1;
      WideSums<T, kTokens, !is_decoded(Decoder::kEncoding)> sums(problem_, tile,
                                                                 /*adds_bias=*/is_paired() || rank() == 0);
      product_.accumulate(sums.values, slab_bound(1) - slab_bound(0));
      wait_until_vacant();
      sums.scale(problem_, scales);

      const bool hands_over = kShape.overlaps() && !work.is_last;
      if (!hands_over) {
        if (!work.is_last) fixed_.staged.arrive();
        // Nobody still reads the stages, or the sums that were staged before.
        sync_first_threads<kGroups * 128>();
      }
      StagedTile<T> staged;
#pragma unroll 1
      for (int part = 0; part < (hands_over ? parts() : 1); ++part) {
        if (part > 0) wait_until_vacant();
        staged = work.is_last ? in_stages(work, group, scales) : handed_over(work, group, part, scales);
        sums.stage(staged, work.first_token);
        if (hands_over) fixed_.staged.arrive();
      }
      if (hands_over) return;
      wait_for_inputs();
      finish<128, kShape.is_small() ? (kTokens > 16 ? 2 : 1) : 4>(
          tile, staged, [&] { tiling_.splits > 1 ? sync_cluster() : sync_warpgroup(); });
    });
    // The other blocks may still be reading this one's sums, or releasing its stages.
    if (is_paired() || tiling_.splits > 1) meet_cluster();
  }

  const WideLinearParameters& parameters_;
  const LinearProblem& problem_;
  const LinearTiling& tiling_;
  Fixed& fixed_;
  char* const stages_;
  WideProduct<T, Decoder, kTokens, kGroups> product_;
};

template <class Linear>
__global__ void __launch_bounds__(Linear::kThreads, Linear::kBlocksPerMultiprocessor)
    wide_linear(const __grid_constant__ WideLinearParameters parameters) {
  extern __shared__ __align__(1024) char shared[];
  Linear(parameters, shared).run();
}

template <class T, int kIndex = 0>
void launch_wide_linear_of(Queue& queue, const WideLinearParameters& parameters) {
  constexpr LinearShape kShape = kLinearShapes[kIndex];
  const LinearTiling& tiling = parameters.tiling;
  if constexpr (kIndex + 1 < sizeof(kLinearShapes) / sizeof(LinearShape)) {
    if (tiling.shape != kShape) return launch_wide_linear_of<T, kIndex + 1>(queue, parameters);
  }
  const LinearStages& stages = parameters.stages;
  with_decoder<T>(parameters.problem.layout.encoding, [&]<class Decoder>(Decoder) {
    if constexpr (kLinearShapes[kIndex].exists_for(Decoder::kEncoding)) {
      using Shared = std::conditional_t<is_decoded(Decoder::kEncoding), Decoder, Unencoded<Encoding::none>>;
      using Linear = WideLinear<T, Shared, kShape.tokens, kShape.groups>;
      queue.launch(wide_linear<Linear>,
                   {.blocks = tiling.blocks,
                    .threads = Linear::kThreads,
                    .shared_bytes = kShape.fixed_bytes() + stages.ring_bytes() + kShape.groups * stages.staged_bytes,
                    .cluster = tiling.paired ? 2 : tiling.splits},
                   parameters);
    }
  });
}

}  // namespace bolide::cuda
