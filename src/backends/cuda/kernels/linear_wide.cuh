// Linear on wgmma. Weights are the 64-row operand and tokens the N side, so one kernel spans 16 to 256 tokens a block.
//
// A stage holds one or two tiles of depth: for each, the patches of the block's strips; then the same for x.
//   consumer groups   multiply and run the epilogue
//   next warp         requests weights, even before the previous kernel has finished
//   next warp         requests x
//   last two warps    turn `squares` into each token's scale
// Blocks are persistent, except when they split the depth: then each has one piece of work.
#pragma once

#include "backends/cuda/kernels/linear_tile.cuh"
#include "backends/cuda/tile/pipeline.cuh"
#include "backends/cuda/tile/warpgroup_mma.cuh"

namespace bolide::cuda {

template <class T, int kTokens, int kGroups, Epilogue kKind>
class WideLinear {
 public:
  static constexpr LinearShape kShape{kTokens, kGroups};
  static constexpr int kBlocksPerMultiprocessor = kShape.is_small() ? 2 : 1;
  static constexpr int kThreads = (kGroups + 1) * 128;

  BOLIDE_DEVICE WideLinear(const WideLinearParameters& parameters, char* shared)
      : weight_(parameters.weight),
        x_(parameters.x),
        problem_(parameters.problem),
        tiling_(parameters.tiling),
        stages_(shared),
        fixed_(*reinterpret_cast<Fixed*>(shared + kStages * kStageBytes)) {
    const int cluster_size = is_paired() ? 2 : tiling_.splits;
    rank_ = blockIdx.x % cluster_size;
    first_work_ = blockIdx.x / cluster_size;
    work_stride_ = gridDim.x / cluster_size;
    token_tiles_ = divide_up(problem_.rows, kTokens);
    weight_units_ = divide_up(problem_.tiles(), is_paired() ? 2 * kGroups : kGroups);
    const int split = is_paired() ? 0 : rank_;
    const int steps = divide_up(problem_.depth_tiles(), kDepth);
    first_step_ = steps * split / tiling_.splits;
    end_step_ = steps * (split + 1) / tiling_.splits;
  }

  BOLIDE_DEVICE void run() {
    const int warp = uniform_warp();
    if (warp == 0) {
      if (threadIdx.x == 0) {
        fixed_.scales_ready.initialize(kScaleThreads);
        fixed_.scales_used.initialize(kGroups * 128);
      }
      fixed_.ring.initialize(kGroups * 4 * (is_paired() ? 2 : 1));
    }
    is_paired() ? sync_cluster() : __syncthreads();
    let_next_kernel_start();

    if (warp < kGroups * 4) {
      if constexpr (kGroups > 1) grow_registers<224>();
      consume(warp / 4);
    } else {
      if constexpr (kGroups > 1) shrink_registers<56>();
      if (threadIdx.x == kGroups * 128) request_weights();
      if (threadIdx.x == kGroups * 128 + 32) request_x();
      if (warp > kGroups * 4 + 1 && problem_.squares) compute_scales();
    }
  }

 private:
  static constexpr int kChunk = kShape.chunk();
  static constexpr int kDepth = kShape.depth_tiles();
  static constexpr int kStageBytes = kShape.stage_bytes();
  static constexpr int kStages = kShape.stages();
  static constexpr int kScaleThreads = 64;
  // Work goes through all weights for this many token tiles, which stay in L2, before it moves on to the next.
  static constexpr int kBand = 8;

  using Finish = TileEpilogue<T, kKind, kChunk>;

  struct Fixed {
    float staged[kGroups][kChunk * kTile];
    float scales[kTokens < kChunk ? kChunk : kTokens];
    Ring<kStages> ring;
    Barrier scales_ready, scales_used;
  };
  static_assert(sizeof(Fixed) <= kShape.fixed_bytes());

  struct Work {
    int first_tile;  // May be past the end, in a pair's second block.
    int first_token;
  };

  BOLIDE_DEVICE static constexpr int x_in_stage(int tile) {
    return kGroups * kDepth * kTileElements + tile * kTokens * kTile;
  }
  BOLIDE_DEVICE T* stage_at(int stage) const { return reinterpret_cast<T*>(stages_ + stage * kStageBytes); }
  BOLIDE_DEVICE bool is_paired() const { return kGroups > 1 && tiling_.paired; }

  template <class Visit>
  BOLIDE_DEVICE void for_each_work(Visit visit) const {
    for (int index = first_work_; index < weight_units_ * token_tiles_; index += work_stride_) {
      int unit = index, token_tile = 0;
      if (token_tiles_ > 1) {
        const int band_start = index / (kBand * weight_units_) * kBand, within = index - band_start * weight_units_;
        const int band = min(kBand, token_tiles_ - band_start);
        unit = within / band;
        token_tile = band_start + within % band;
      }
      visit(Work{(is_paired() ? 2 * unit + rank_ : unit) * kGroups, token_tile * kTokens});
    }
  }

  // Calls request(work, step, stage) for each stage as soon as it is free.
  template <class Request>
  BOLIDE_DEVICE void fill_stages(Request request) {
    Cursor cursor;
    for_each_work([&](Work work) {
      for (int step = first_step_; step < end_step_; ++step, cursor.advance(kStages)) {
        fixed_.ring.wait_until_empty(cursor);
        request(work, step, cursor.stage);
      }
    });
  }

  BOLIDE_DEVICE void request_weights() {
    // Requests beyond these would only queue in the memory system, where they make the multiprocessors' shares uneven.
    constexpr int kMostInFlight = kDepth > 1 ? 3 : kStages;
    const std::uint64_t policy = cache_policy(/*read_once=*/token_tiles_ == 1);
    Cursor oldest;
    int requested = 0;
    fill_stages([&](Work work, int step, int stage) {
      if (kMostInFlight < kStages && ++requested > kMostInFlight) {
        if (requested > kStages) fixed_.ring.wait_until_full(oldest);
        oldest.advance(kStages);
      }
      Barrier& full = fixed_.ring.full[stage];
      full.arrive_expecting(kStageBytes);
#pragma unroll
      for (int i = 0; i < kDepth; ++i) {
        copy_box_3d(stage_at(stage) + i * kGroups * kTileElements, &weight_, (step * kDepth + i) * tiling_.tune,
                    work.first_tile * kStripsPerTile, full, policy);
      }
    });
  }

  BOLIDE_DEVICE void request_x() {
    prefetch_tensor_map(&x_);
    wait_for_inputs();
    fill_stages([&](Work work, int step, int stage) {
      Barrier& full = fixed_.ring.full[stage];
#pragma unroll
      for (int i = 0; i < kDepth; ++i) {
        T* x = stage_at(stage) + x_in_stage(i);
        const int column = (step * kDepth + i) * kTile;
        if (is_paired()) {
          const int own = rank_ * kTokens / 2;
          copy_box_to_pair(x + own * kTile, &x_, column, work.first_token + own, full);
        } else {
          copy_box(x, &x_, column, work.first_token, full, cache_policy(/*read_once=*/false));
        }
      }
    });
  }

  // A few lanes share each four tokens.
  BOLIDE_DEVICE void compute_scales() {
    constexpr int kLanes = kTokens > 128 ? 1 : 4 * kScaleThreads / kTokens, kAtOnce = 4;
    const int thread = threadIdx.x - (kThreads - kScaleThreads), token = thread / kLanes * 4,
              parts = problem_.depth_tiles();
    const Squares layout{problem_.rows, problem_.depth};
    __builtin_assume(!layout.are_per_strip());
    int parity = 1, done_token = -1;
    wait_for_inputs();
    for_each_work([&](Work work) {
      const bool is_new = work.first_token != done_token,
                 exists = token < kTokens && work.first_token + token < problem_.rows;
      done_token = work.first_token;
      float4 sum{};
      for (int first = thread % kLanes; is_new && exists && first < parts; first += kAtOnce * kLanes) {
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          const int part = first + i * kLanes;
          sum = sum + (part < parts
                           ? load_quad<float>(problem_.squares, layout.at(done_token + token, part * kTile)).floats()
                           : float4{});
        }
      }
      const auto scale = [&](float own) {
        return rsqrtf(sum_lanes<1, kLanes>(own) / problem_.depth + problem_.epsilon);
      };
      sum = {scale(sum.x), scale(sum.y), scale(sum.z), scale(sum.w)};
      fixed_.scales_used.wait(parity);
      parity ^= 1;
      if (is_new && exists && thread % kLanes == 0) store_quad<float>(fixed_.scales, token, sum);
      fixed_.scales_ready.arrive();
    });
  }

  BOLIDE_DEVICE void release(int stage) {
    const int lane = threadIdx.x % 32;
    if (!is_paired()) {
      if (lane == 0) fixed_.ring.empty[stage].arrive();
    } else if (lane < 2) {
      fixed_.ring.empty[stage].arrive_in_block(lane);
    }
  }

  BOLIDE_DEVICE void accumulate(float (&sums)[kTokens / 2], int group, Cursor& cursor) {
    int previous = -1;
    for (int step = first_step_; step < end_step_; ++step, cursor.advance(kStages)) {
      const auto weights = TileDescriptor::of_patches(stage_at(cursor.stage) + group * kTileElements);
      const auto x = TileDescriptor::of_tiles(stage_at(cursor.stage));
      fixed_.ring.wait_until_full(cursor);
      begin_products();
#pragma unroll
      for (int i = 0; i < kDepth * 4; ++i) {
        multiply<T>(sums, weights + (i / 4 * kGroups * kTileElements + in_patch(0, i % 4 * 16)),
                    x + (x_in_stage(i / 4) + i % 4 * 16), previous >= 0 || i > 0);
      }
      commit_products();
      wait_for_products<1>();
      if (previous >= 0) release(previous);
      previous = cursor.stage;
    }
    wait_for_products<0>();
    pin(sums);
    release(previous);
  }

  // Registers cannot be indexed at run time, hence the search for the chunk.
  BOLIDE_DEVICE static void stage_chunk(const float (&sums)[kTokens / 2], int chunk, float* staged) {
    const int lane = threadIdx.x % 32, feature = threadIdx.x / 32 % 4 * 16 + lane / 4;
    constexpr int kPerChunk = (kTokens < kChunk ? kTokens : kChunk) / 2;
#pragma unroll
    for (int candidate = 0; candidate * kChunk < kTokens; ++candidate) {
      if (candidate != chunk) continue;
#pragma unroll
      for (int i = 0; i < kPerChunk; ++i) {
        staged[Finish::staged_at(lane % 4 * 2, feature + i % 4 / 2 * 8) + (i / 4 * 8 + i % 2) * kTile] =
            sums[candidate * kPerChunk + i];
      }
    }
  }

  BOLIDE_DEVICE void consume(int group) {
    const Split split{tiling_.splits, rank_};
    Cursor cursor;
    int scales_parity = 0;
    for_each_work([&](Work work) {
      const int end_token = min(work.first_token + kTokens, problem_.rows);
      const auto start = [&] {
        Finish epilogue(problem_, work.first_tile + group, split, fixed_.staged[group]);
        wait_for_inputs();
        epilogue.fetch(problem_, work.first_token, end_token);
        return epilogue;
      };
      float sums[kTokens / 2];
      // With few tokens the epilogue's loads would be much of the kernel's time, and there are registers to hold them.
      Finish epilogue = [&] {
        if constexpr (kTokens > 32) accumulate(sums, group, cursor);
        return start();
      }();
      if constexpr (kTokens <= 32) accumulate(sums, group, cursor);

      if (problem_.squares) fixed_.scales_ready.wait(scales_parity);
#pragma unroll 1
      for (int chunk = 0, token = work.first_token; token < end_token; ++chunk, token += kChunk) {
        if (chunk > 0) epilogue.fetch(problem_, token, end_token);
        epilogue.finish_chunk(problem_, token, end_token, problem_.squares ? fixed_.scales + chunk * kChunk : nullptr,
                              [&](float* staged) { stage_chunk(sums, chunk, staged); });
      }
      if (problem_.squares) fixed_.scales_used.arrive();
      scales_parity ^= 1;
    });
    // The other block may still be releasing this one's stages.
    if (is_paired()) meet_cluster();
  }

  const CUtensorMap& weight_;
  const CUtensorMap& x_;
  const LinearProblem& problem_;
  const LinearTiling& tiling_;
  char* stages_;
  Fixed& fixed_;
  int rank_, first_work_, work_stride_, token_tiles_, weight_units_, first_step_, end_step_;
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
    if (tiling.shape != kShape) {
      return launch_wide_linear_of<T, kIndex + 1>(queue, parameters);
    }
  }
  with_epilogue(parameters.problem.epilogue, [&](auto epilogue) {
    using Linear = WideLinear<T, kShape.tokens, kShape.groups, decltype(epilogue)::kKind>;
    queue.launch(wide_linear<Linear>,
                 {.blocks = tiling.blocks,
                  .threads = Linear::kThreads,
                  .shared_bytes = kShape.stages() * kShape.stage_bytes() + kShape.fixed_bytes(),
                  .cluster = tiling.paired ? 2 : tiling.splits},
                 parameters);
  });
}

}  // namespace bolide::cuda
