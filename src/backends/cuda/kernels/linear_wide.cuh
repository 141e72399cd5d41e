// Linear on wgmma. Weights are the 64-row operand and tokens the N side, so one kernel spans 16 to 256 tokens a block.
// Encoded weights are decoded from shared memory into registers; the others are read by the tensor cores as they lie.
//   consumer groups   multiply and run the epilogue
//   next warp         requests weights, even before the previous kernel has finished
//   next warp         requests x
//   last two warps    find each token's scale
// Blocks are persistent, except when they split the depth: then each has one piece of work.
//
// The epilogue is chosen at run time, and so is the type of unencoded weights, which keeps the number of kernels small.
#pragma once

#include "backends/cuda/kernels/linear_tile.cuh"
#include "backends/cuda/kernels/linear_wide_product.cuh"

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
        product_(parameters, shared + kShape.fixed_bytes(), fixed_.rings) {}

  BOLIDE_DEVICE void run() {
    const int warp = uniform_warp();
    if (warp == 0) {
      if (threadIdx.x == 0) {
        fixed_.scales_ready.initialize(kScaleThreads);
        fixed_.scales_used.initialize(kGroups * 128);
      }
      fixed_.rings.weights.initialize(kGroups * 4);
      fixed_.rings.x.initialize(kGroups * 4 * (is_paired() ? 2 : 1));
    }
    is_paired() ? sync_cluster() : __syncthreads();
    let_next_kernel_start();

    if (warp < kGroups * 4) {
      if constexpr (kGroups > 1) grow_registers<232>();
      consume(warp / 4);
    } else {
      if constexpr (kGroups > 1) shrink_registers<40>();
      if (threadIdx.x == kGroups * 128) request_weights();
      if (threadIdx.x == kGroups * 128 + 32) request_x();
      if (warp > kGroups * 4 + 1) find_scales();
    }
  }

 private:
  static constexpr int kChunk = kShape.chunk();
  static constexpr int kXTiles = kShape.x_tiles();
  static constexpr int kScaleThreads = 64;
  // Work goes through all weights for this many token tiles, which stay in L2, before it moves on to the next.
  static constexpr int kBand = 8;

  struct Fixed {
    float staged[kGroups][kChunk * kTile];
    float scales[kTokens];
    WideRings rings;
    Barrier scales_ready, scales_used;
  };
  static_assert(sizeof(Fixed) <= kShape.fixed_bytes());

  struct Work {
    int first_tile;  // May be past the end, in a pair's second block.
    int first_token;
  };

  BOLIDE_DEVICE bool is_paired() const { return kGroups > 1 && tiling_.paired; }
  BOLIDE_DEVICE bool has_scales() const { return problem_.squares || problem_.x_scales; }
  BOLIDE_DEVICE static int rank() { return __clusterRelativeBlockRank(); }
  // Where this block's part of the depth begins, or with 1, ends.
  BOLIDE_DEVICE int slab_bound(int end) const {
    return problem_.layout.slabs * ((is_paired() ? 0 : rank()) + end) / tiling_.splits;
  }

  template <class Visit>
  BOLIDE_DEVICE void for_each_work(Visit visit) const {
    const int token_tiles = divide_up(problem_.rows, kTokens),
              units = divide_up(divide_up(problem_.tiles(), kGroups), is_paired() ? 2 : 1);
    for (int index = __clusterIdx().x; index < units * token_tiles; index += __clusterGridDimInClusters().x) {
      int unit = index, token_tile = 0;
      if (token_tiles > 1) {
        const int band_start = index / (kBand * units) * kBand, within = index - band_start * units;
        const int band = min(kBand, token_tiles - band_start);
        unit = within / band;
        token_tile = band_start + within % band;
      }
      visit(Work{(is_paired() ? 2 * unit + rank() : unit) * kGroups, token_tile * kTokens});
    }
  }

  // Calls request(work, tile of depth, stage) for each stage as soon as it is free.
  template <class Request>
  BOLIDE_DEVICE void fill_stages(Ring<LinearStages::kMost>& ring, int stages, int tiles_per_stage, Request request) {
    const int first = 2 * slab_bound(0), end = 2 * slab_bound(1);
    Cursor cursor;
    for_each_work([&](Work work) {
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
    const std::uint64_t policy = cache_policy(/*read_once=*/problem_.rows <= kTokens);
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
    wait_for_inputs();
    fill_stages(fixed_.rings.x, parameters_.stages.x, kXTiles, [&](Work work, int tile, int stage) {
      Barrier& full = fixed_.rings.x.full[stage];
      full.arrive_expecting(kShape.x_stage_bytes());
#pragma unroll
      for (int i = 0; i < kXTiles; ++i) {
        T* x = product_.x_stage(stage) + i * kTokens * kTile;
        if (is_paired()) {
          const int own = rank() * kTokens / 2;
          copy_box_to_pair(x + own * kTile, &parameters_.x, (tile + i) * kTile, work.first_token + own, full);
        } else {
          copy_box(x, &parameters_.x, (tile + i) * kTile, work.first_token, full);
        }
      }
    });
  }

  // A few lanes share each four tokens.
  BOLIDE_DEVICE float4 scales_from_squares(int token, bool exists) const {
    constexpr int kAtOnce = 4;
    const Squares layout{problem_.rows, problem_.depth};
    __builtin_assume(!layout.are_per_strip());
    const int parts = exists ? divide_up(problem_.depth, kTile) : 0;
    float4 sum{};
    for (int first = threadIdx.x % kScaleLanes; first < parts; first += kAtOnce * kScaleLanes) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int part = first + i * kScaleLanes;
        sum = sum +
              (part < parts ? load_quad<float>(problem_.squares, layout.at(token, part * kTile)).floats() : float4{});
      }
    }
    const auto scale = [&](float own) { return scale_from_squares(problem_, sum_lanes<1, kScaleLanes>(own)); };
    return {scale(sum.x), scale(sum.y), scale(sum.z), scale(sum.w)};
  }

  BOLIDE_DEVICE void find_scales() {
    const int thread = threadIdx.x - (kThreads - kScaleThreads), token = thread / kScaleLanes * 4;
    // The epilogue's constants would otherwise come from far away, just when nothing can hide it.
    for (int feature = (blockIdx.x * kScaleThreads + thread) * 8; feature < problem_.features;
         feature += gridDim.x * kScaleThreads * 8) {
      if (problem_.bias) prefetch(problem_.bias + feature);
      if (problem_.next_gain) prefetch(problem_.next_gain + feature);
    }
    if (!has_scales()) return;
    int parity = 1, done_token = -1;
    wait_for_inputs();
    for_each_work([&](Work work) {
      const bool wanted = work.first_token != done_token && token < kTokens && work.first_token + token < problem_.rows;
      done_token = work.first_token;
      const float4 scales = problem_.squares
                                ? scales_from_squares(done_token + token, wanted)
                                : load_quad<float>(problem_.x_scales, wanted ? done_token + token : 0).floats();
      fixed_.scales_used.wait(parity);
      parity ^= 1;
      if (wanted && thread % kScaleLanes == 0) store_quad<float>(fixed_.scales, token, scales);
      fixed_.scales_ready.arrive();
    });
  }

  // Registers cannot be indexed at run time, hence the search for the chunk.
  template <class Finish>
  BOLIDE_DEVICE static void stage_chunk(const float (&sums)[kTokens / 2], int chunk, float* staged) {
    const unsigned thread = this_thread();
    const int lane = thread % 32, row = thread / 32 % 4 * kStripRows + lane / 4;
#pragma unroll
    for (int candidate = 0; candidate < kTokens / kChunk; ++candidate) {
      if (candidate != chunk) continue;
#pragma unroll
      for (int i = 0; i < kChunk / 2; ++i) {
        staged[Finish::staged_at(lane % 4 * 2, row + i % 4 / 2 * 8) + (i / 4 * 8 + i % 2) * kTile] =
            sums[candidate * kChunk / 2 + i];
      }
    }
  }

  BOLIDE_DEVICE void consume(int group) {
    int scales_parity = 0;
    for_each_work([&](Work work) {
      float sums[kTokens / 2];
      product_.accumulate(sums, (work.first_tile + group) * kStripsPerTile, slab_bound(1) - slab_bound(0));
      wait_for_inputs();
      if (has_scales()) fixed_.scales_ready.wait(scales_parity);
      with_epilogue(problem_.epilogue, [&](auto kind) {
        using Finish = TileEpilogue<T, decltype(kind)::kKind, kChunk>;
        Finish epilogue(problem_, work.first_tile + group, {tiling_.splits, rank()}, fixed_.staged[group]);
        const int end_token = min(work.first_token + kTokens, problem_.rows);
#pragma unroll 1
        for (int chunk = 0, token = work.first_token; token < end_token; ++chunk, token += kChunk) {
          epilogue.fetch(problem_, token, end_token);
          epilogue.finish_chunk(problem_, token, end_token, has_scales() ? fixed_.scales + chunk * kChunk : nullptr,
                                [&](float* staged) { stage_chunk<Finish>(sums, chunk, staged); });
        }
      });
      if (has_scales()) fixed_.scales_used.arrive();
      scales_parity ^= 1;
    });
    // The other block may still be releasing this one's stages.
    if (is_paired()) meet_cluster();
  }

  static constexpr int kScaleLanes = kTokens > 128 ? 1 : 4 * kScaleThreads / kTokens;

  const WideLinearParameters& parameters_;
  const LinearProblem& problem_;
  const LinearTiling& tiling_;
  Fixed& fixed_;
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
                    .shared_bytes =
                        kShape.fixed_bytes() + stages.x * kShape.x_stage_bytes() + stages.weights * stages.weight_bytes,
                    .cluster = tiling.paired ? 2 : tiling.splits},
                   parameters);
    }
  });
}

}  // namespace bolide::cuda
