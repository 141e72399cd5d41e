// How threads finish a tile of 64 features. Its sums pass through shared memory, which turns them token-major and is
// where blocks that split the depth meet. Eight threads then share a token.
#pragma once

#include "backends/cuda/kernels/linear_finish.cuh"

namespace bolide::cuda {

// Which of the blocks that split the depth this is. Their number is a power of two.
struct Split {
  int count = 1;
  int rank = 0;
};

// Sums in shared memory, with their scales and bias, as float32 or rounded to T. Rows are swizzled so that neither a
// product's fragments nor a token's quads meet in a bank.
template <class T>
struct StagedTile {
  BOLIDE_DEVICE static int float_at(unsigned index, unsigned row) {
    return index * kTile + (row ^ row / 32 * 12 ^ index / 2 % 4 * 8);
  }

  // Reads each token's quads that begin at two of the tile's rows. kInterleaved holds for sums that are rounded.
  template <bool kInterleaved, class Tokens>
  BOLIDE_DEVICE void read(Tokens& tokens, int low, int high) const {
    const auto floats_in = [&](const void* block, int token) {
      return Octet{load_quad<float>(block, float_at(token - first_token, low)).floats(),
                   load_quad<float>(block, float_at(token - first_token, high)).floats()};
    };
    if (!is_float32) {
      for_each(tokens, [&](auto& item) {
        const int index = item.token - first_token;
        __builtin_assume(index >= 0);
        const int at = in_tile(index, low);
        item.sums = kInterleaved ? Octet{load_quad<T>(sums, at).floats(), load_quad<T>(sums, at ^ 8).floats()}
                                 : reinterpret_cast<const PackedOctet<T>*>(static_cast<const T*>(sums) + at)->floats();
      });
    } else if (split.count == 1) {
      for_each(tokens, [&](auto& item) { item.sums = floats_in(sums, item.token); });
    } else {
      // Two blocks at a time, so that their loads overlap.
      for_each(tokens, [](auto& item) { item.sums = {}; });
#pragma unroll 1
      for (int rank = 0; rank < split.count; rank += 2) {
        for_each(tokens, [&](auto& item) {
          const Octet first = floats_in(in_block(sums, rank), item.token),
                      second = floats_in(in_block(sums, rank + 1), item.token);
          item.sums = {item.sums.low + (first.low + second.low), item.sums.high + (first.high + second.high)};
        });
      }
    }
  }

  void* sums;
  bool is_float32;
  int first_token;
  int end_token;
  const float* scales;  // From the first token on.
  Split split;
};

// kThreads neighbouring threads finish the block's share of the tokens, kAtOnce of them in each thread at a time.
// `wait_for_sums` is called while the first operands are on their way.
template <class T, Epilogue kKind, int kThreads, int kAtOnce, class Wait>
BOLIDE_DEVICE void finish_tile(const LinearProblem& problem, int tile, const StagedTile<T>& staged,
                               Wait wait_for_sums) {
  using Finish = Finisher<T, kKind>;
  constexpr int kPerPass = kThreads / 8;
  const unsigned thread = this_thread();
  const int strip = thread % 8 / 2, own = thread % kThreads / 8;
  const int low = strip * kStripRows + row_of_quad<kKind>(problem, 0),
            high = low + (interleaves_quads<kKind>(problem) ? 8 : 4);
  const int share =
      (staged.end_token - staged.first_token + staged.split.count - 1) >> (31 - __clz(staged.split.count));
  const int first = staged.first_token + staged.split.rank * share, end = min(first + share, staged.end_token);
  const Finish finisher(problem, tile * kStripsPerTile + strip);
  const auto token_at = [&](int start, int i) { return min(start + i * kPerPass + own, end - 1); };

  typename Finish::Operands next[kAtOnce];
  const auto fetch = [&](int start) {
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) next[i] = finisher.fetch(problem, token_at(start, i));
  };
  fetch(first);
  wait_for_sums();
#pragma unroll 1
  for (int start = first; start < end; start += kAtOnce * kPerPass) {
    TokenSums<typename Finish::Operands> tokens[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) tokens[i] = {.token = token_at(start, i), .operands = next[i]};
    staged.template read<Finish::kPairs>(tokens, low, high);
    if (start + kAtOnce * kPerPass < end) fetch(start + kAtOnce * kPerPass);
    finish(problem, finisher, tokens, [&](int token) { return staged.scales[token - staged.first_token]; });
  }
}

}  // namespace bolide::cuda
