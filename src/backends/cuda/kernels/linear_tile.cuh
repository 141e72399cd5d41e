// How 128 threads finish a tile of 64 features, a chunk of tokens at a time. The sums pass through shared memory, which
// turns them token-major and is where blocks that split the depth meet. Eight threads then share a token.
#pragma once

#include "backends/cuda/kernels/linear_finish.cuh"

namespace bolide::cuda {

inline constexpr int kTileThreads = 128;

// Which of the blocks that split the depth this is. Their number is a power of two.
struct Split {
  int count;
  int rank;
};

template <class T, Epilogue kKind, int kChunk>
class TileEpilogue {
 public:
  // Where the sum for one of the tile's rows is staged.
  BOLIDE_DEVICE static int staged_at(int token, int row) {
    return quad_at(token, row / kStripRows * 2 + thread_of_row<kKind>(row % kStripRows),
                   quad_of_row<kKind>(row % kStripRows)) +
           row % 4;
  }

  // `staged` has room for kChunk x 64 sums.
  BOLIDE_DEVICE TileEpilogue(const LinearProblem& problem, int tile, Split split, float* staged)
      : finisher_(problem, tile * kStripsPerTile + thread_ % 8 / 2), split_(split), staged_(staged) {}

  // Starts the loads that the chunk at `first_token` needs. Tokens from `end_token` on are left out.
  BOLIDE_DEVICE void fetch(const LinearProblem& problem, int first_token, int end_token) {
    thread_ = this_thread();
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      operands_[pass] = finisher_.fetch(problem, min(first_token + token_in_chunk(pass), end_token - 1));
    }
  }

  // `stage` writes this block's sums. `scales`, if not null, has one factor for each of the chunk's tokens.
  template <class Stage>
  BOLIDE_DEVICE void finish_chunk(const LinearProblem& problem, int first_token, int end_token, const float* scales,
                                  Stage stage) {
    stage(staged_);
    thread_ = this_thread();
    split_.count > 1 ? sync_cluster() : sync_warpgroup();
#pragma unroll
    for (int first = 0; first < kPasses; first += kAtOnce) {
      TokenSums<Finisher<T, kKind>> tokens[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int index = token_in_chunk(first + i), token = first_token + index;
        // Blocks that split the depth deal the tokens out by warps.
        auto& item = tokens[i];
        item.token = token;
        item.wanted = token < end_token && (split_.count == 1 || (index / 4 & (split_.count - 1)) == split_.rank);
        item.scale = scales ? scales[index] : 1;
        item.sums = split_.count == 1 ? read(staged_, index) : Octet{};
        item.operands = operands_[first + i];
      }
#pragma unroll
      for (auto& item : tokens) {
        if (split_.count > 1 && item.wanted) item.sums = sum_of_splits(item.token - first_token);
      }
      finish(problem, finisher_, tokens);
    }
    // Nobody still reads the staged sums, so they may be overwritten or the block may exit.
    split_.count > 1 ? meet_cluster() : sync_warpgroup();
  }

 private:
  static constexpr int kTokensPerPass = kTileThreads / 8;
  static constexpr int kPasses = kChunk / kTokensPerPass;
  // More would not fit in the registers beside a wide tile's sums.
  static constexpr int kAtOnce = kPasses < 2 ? 1 : 2;

  // Swizzled so that neither a product's fragments nor a token's quads meet in a bank.
  BOLIDE_DEVICE static int quad_at(int token, int thread, int quad) {
    return token * kTile + quad * 32 + (thread ^ quad ^ token / 2 % 4 * 2) * 4;
  }
  BOLIDE_DEVICE int token_in_chunk(int pass) const { return pass * kTokensPerPass + thread_ % kTileThreads / 8; }

  BOLIDE_DEVICE Octet read(const float* staged, int token) const {
    return {load_quad<float>(staged, quad_at(token, thread_ % 8, 0)).floats(),
            load_quad<float>(staged, quad_at(token, thread_ % 8, 1)).floats()};
  }

  // Two blocks at a time, so that their loads overlap.
  BOLIDE_DEVICE Octet sum_of_splits(int token) const {
    Octet sums{};
#pragma unroll 1
    for (int rank = 0; rank < split_.count; rank += 2) {
      const Octet first = read(in_block(staged_, rank), token), second = read(in_block(staged_, rank + 1), token);
      sums = {sums.low + (first.low + second.low), sums.high + (first.high + second.high)};
    }
    return sums;
  }

  unsigned thread_ = this_thread();
  Finisher<T, kKind> finisher_;
  typename Finisher<T, kKind>::Operands operands_[kPasses];
  Split split_;
  float* staged_;
};

}  // namespace bolide::cuda
