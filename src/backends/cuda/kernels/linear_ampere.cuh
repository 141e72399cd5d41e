// Linear for more than a few tokens without Hopper's instructions. A block takes one or two tiles of weights and 128
// tokens. Each warp loads its strip straight into registers, a slab ahead, and multiplies it by all the tokens, whose
// slabs of x alternate between two stages of shared memory. Every sum has one order, whatever the batch.
#pragma once

#include "backends/cuda/kernels/linear_wide_sums.cuh"
#include "backends/cuda/tile/held_slab.cuh"
#include "backends/cuda/tile/pipeline.cuh"

namespace bolide::cuda {

template <class T, class Decoder>
class AmpereLinear {
 public:
  static constexpr int kTokens = 128, kMostTiles = 2, kChunks = kSlabColumns / 8;

  struct Shared {
    union {
      uint4 x[2][kTokens * kChunks];
      float sums[kMostTiles][kTokens * kTile];
    };
    float scales[kTokens];
  };

  BOLIDE_DEVICE AmpereLinear(const LinearProblem& problem, Shared& shared) : problem_(problem), shared_(shared) {
    // Work goes through all weights for this many tiles of tokens, which stay in L2.
    constexpr int kBand = 8;
    const int tiles = blockDim.x / 128, units = divide_up(problem.tiles(), tiles);
    const int band_start = blockIdx.x / (kBand * units) * kBand, within = blockIdx.x - band_start * units;
    const int band = min(kBand, divide_up(problem.rows, kTokens) - band_start);
    tile_ = within / band * tiles + threadIdx.x / 128;
    first_token_ = (band_start + within % band) * kTokens;
    tokens_ = min(kTokens, problem.rows - first_token_);
  }

  BOLIDE_DEVICE void run() {
    begin_kernel();
    WideSums<T, kTokens, multiplies_codes(Decoder::kEncoding)> sums(problem_, tile_, /*adds_bias=*/true);
    accumulate(reinterpret_cast<SumOf<Decoder>(&)[kTokens / 8][4]>(sums.values));
    sums.scale(problem_, shared_.scales);
    const StagedTile<T> staged{shared_.sums[threadIdx.x / 128], /*is_float32=*/true, first_token_,
                               first_token_ + tokens_, shared_.scales};
    __syncthreads();
    sums.stage(staged, first_token_);
    __syncthreads();
    with_epilogue(problem_.epilogue, [&](auto kind) BOLIDE_INLINE {
      finish_tile<T, decltype(kind)::kKind, 128, 1>(problem_, tile_, staged, [] {});
    });
  }

 private:
  // Tokens that do not exist are skipped in runs of this many.
  static constexpr int kRun = 32;

  // Neighbouring tokens, whose chunks a quarter of a warp reads together, lie in different banks.
  BOLIDE_DEVICE static int chunk_at(int token, int chunk) { return token * kChunks + (chunk ^ token % 2 * 6); }

  BOLIDE_DEVICE void request_x(int slab) {
    const int chunk = threadIdx.x % kChunks, column = slab * kSlabColumns + chunk * 8;
    const bool exists = column < problem_.x_width();
    const T* source = static_cast<const T*>(problem_.x) + std::int64_t{first_token_} * problem_.x_width();
    for (int token = threadIdx.x / kChunks; token < tokens_; token += blockDim.x / kChunks) {
      copy_16_bytes(&shared_.x[slab % 2][chunk_at(token, chunk)],
                    source + (token * problem_.x_width() + (exists ? column : 0)), exists ? 16 : 0);
    }
  }

  BOLIDE_DEVICE void accumulate(SumOf<Decoder> (&sums)[kTokens / 8][4]) {
    const WeightLayout& layout = problem_.layout;
    const unsigned lane = threadIdx.x % 32;
    const int strip = min(tile_ * kStripsPerTile + static_cast<int>(threadIdx.x / 32 % 4), problem_.strips() - 1);
    SlabCursor<Decoder, /*kReadOnce=*/false> cursor(problem_.weight, layout, strip * layout.slabs);
    HeldSlab<T, Decoder> next;
    next.load(cursor, layout);
    request_x(0);
    if (threadIdx.x < 64) find_scales<64>(problem_, first_token_, kTokens, shared_.scales);
#pragma unroll
    for (int i = 0; i < kTokens / 2; ++i) sums[i / 4][i % 4] = 0;

#pragma unroll 1
    for (int slab = 0; slab < layout.slabs; ++slab) {
      DecodedChunk<T, Decoder> chunks[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) chunks[i] = next.decode(i, problem_.overflow);
      wait_for_own_copies();
      __syncthreads();
      if (slab + 1 < layout.slabs) {
        cursor.advance(layout, 1);
        next.load(cursor, layout);
        request_x(slab + 1);
      }
#pragma unroll
      for (int run = 0; run < kTokens; run += kRun) {
        if (run >= tokens_) break;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const uint4* x = &shared_.x[slab % 2][chunk_at(lane / 4, Decoder::chunk(lane % 4, i))];
#pragma unroll
          for (int token = run; token < run + kRun; token += 8) chunks[i].multiply(sums[token / 8], x[token * kChunks]);
        }
      }
    }
  }

  const LinearProblem& problem_;
  Shared& shared_;
  int tile_, first_token_, tokens_;
};

template <class Linear>
__global__ void __launch_bounds__(Linear::kMostTiles * 128)
    ampere_linear(const __grid_constant__ LinearProblem problem) {
  extern __shared__ __align__(1024) char shared[];
  Linear(problem, *reinterpret_cast<typename Linear::Shared*>(shared)).run();
}

template <class T, class Decoder>
void launch_ampere_linear_of(Queue& queue, const LinearProblem& problem) {
  using Linear = AmpereLinear<T, Decoder>;
  const std::int64_t token_tiles = divide_up(problem.rows, Linear::kTokens);
  const int tiles = problem.tiles() * token_tiles > 2 * queue.multiprocessors() ? Linear::kMostTiles : 1;
  queue.launch(ampere_linear<Linear>,
               {.blocks = divide_up(problem.tiles(), tiles) * token_tiles,
                .threads = tiles * 128,
                .shared_bytes = sizeof(typename Linear::Shared),
                .takes_all_shared = true},
               problem);
}

}  // namespace bolide::cuda
