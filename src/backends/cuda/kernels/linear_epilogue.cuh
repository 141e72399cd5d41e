// What happens to a product's sums. 128 threads finish one weight tile, a chunk of tokens at a time.
//
// The sums pass through shared memory, which turns them token-major and is where the blocks that split the depth meet.
// Eight threads then share a token; each has four features of the tile's first half and their partners in the second
// (see Pairing). An epilogue reads its constants when it is made, a token's operands in fetch(), and writes in
// finish().
#pragma once

#include "backends/cuda/kernels/linear.h"
#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {

inline constexpr int kEpilogueThreads = 128;
inline constexpr int kTokensPerPass = kEpilogueThreads / 8;

// Swizzled so that neither a product's fragments nor a token's quads meet in a bank.
BOLIDE_DEVICE int staged_at(int token, int feature) { return token * kTile + (feature ^ (token / 2 % 4 * 8)); }

// One thread's features, and how many of each four exist.
struct Features {
  BOLIDE_DEVICE Features(const LinearProblem& problem, int weight_tile) : tile(weight_tile) {
    const int half = problem.pairing.span / 2;
    low = problem.pairing.first_feature(tile) + threadIdx.x % 8 * 4;
    high = low + half;
    const bool in_span = low % problem.pairing.span < half;
    low_count = in_span ? min(4, problem.features - low) : 0;
    high_count = in_span ? min(4, problem.features - high) : 0;
    low_bias = load(problem.bias, low, low_count);
    high_bias = load(problem.bias, high, high_count);
  }

  // Constants are padded to whole quads.
  BOLIDE_DEVICE static float4 load(const float* constants, int first, int count) {
    return constants && count > 0 ? load_quad<float>(constants, first).floats() : float4{};
  }

  int tile, low, high, low_count, high_count;
  float4 low_bias, high_bias;
};

BOLIDE_DEVICE float4 activate(Activation activation, float4 x) {
  const auto all = [&](Activation known) {
    return float4{bolide::activate(known, x.x), bolide::activate(known, x.y), bolide::activate(known, x.z),
                  bolide::activate(known, x.w)};
  };
  if (activation == Activation::silu) return all(Activation::silu);
  if (activation == Activation::gelu_tanh) return all(Activation::gelu_tanh);
  if (activation == Activation::gelu) return all(Activation::gelu);
  return all(Activation::relu);
}

template <class T, Epilogue kKind>
struct Finisher;

template <class T>
struct Finisher<T, Epilogue::plain> : Features {
  struct Operands {};
  using Features::Features;

  BOLIDE_DEVICE Operands fetch(const LinearProblem&, int) const { return {}; }

  BOLIDE_DEVICE void finish(const LinearProblem& problem, int token, bool exists, float4 a, float4 b, Operands) const {
    if (!exists) return;
    if (problem.activation != Activation::none) {
      a = activate(problem.activation, a);
      b = activate(problem.activation, b);
    }
    const std::int64_t row = std::int64_t{token} * problem.features;
    if (sizeof(T) == 4 || problem.float32_result) {
      store<float>(problem, row + low, a, low_count);
      store<float>(problem, row + high, b, high_count);
    } else {
      store<T>(problem, row + low, a, low_count);
      store<T>(problem, row + high, b, high_count);
    }
  }

  template <class Result>
  BOLIDE_DEVICE static void store(const LinearProblem& problem, std::int64_t element, float4 x, int count) {
    if (problem.features % 4 == 0) {
      if (count > 0) store_quad<Result>(problem.y, element, x);
      return;
    }
    Result* y = static_cast<Result*>(problem.y) + element;
    if (count > 0) y[0] = x.x;
    if (count > 1) y[1] = x.y;
    if (count > 2) y[2] = x.z;
    if (count > 3) y[3] = x.w;
  }
};

template <class T>
struct Finisher<T, Epilogue::gate> : Features {
  struct Operands {};
  using Features::Features;

  BOLIDE_DEVICE Operands fetch(const LinearProblem&, int) const { return {}; }

  BOLIDE_DEVICE void finish(const LinearProblem& problem, int token, bool exists, float4 a, float4 b, Operands) const {
    if (!exists || high_count <= 0) return;
    store_quad<T>(problem.y, std::int64_t{token} * (problem.features / 2) + low, activate(problem.activation, a) * b);
  }
};

template <class T>
struct Finisher<T, Epilogue::residual> : Features {
  struct Operands {
    Quad<T> low, high;
  };

  BOLIDE_DEVICE Finisher(const LinearProblem& problem, int weight_tile)
      : Features(problem, weight_tile),
        low_gain(load(problem.next_gain, low, low_count)),
        high_gain(load(problem.next_gain, high, high_count)) {}

  BOLIDE_DEVICE Operands fetch(const LinearProblem& problem, int token) const {
    const std::int64_t row = std::int64_t{token} * problem.features;
    return {low_count > 0 ? load_quad<T>(problem.residual, row + low) : Quad<T>{},
            high_count > 0 ? load_quad<T>(problem.residual, row + high) : Quad<T>{}};
  }

  BOLIDE_DEVICE void finish(const LinearProblem& problem, int token, bool exists, float4 a, float4 b,
                            const Operands& residual) const {
    const std::int64_t row = std::int64_t{token} * problem.features;
    const auto store = [&](int feature, int count, float4 x, float4 gain) {
      if (!exists || count <= 0) return 0.0f;
      store_quad<T>(problem.y, row + feature, x);
      if (problem.next_gain) store_quad<T>(problem.next_scaled, row + feature, x * gain);
      return dot(x, x);
    };
    const float squares = sum_lanes<1, 8>(store(low, low_count, a + residual.low.floats(), low_gain) +
                                          store(high, high_count, b + residual.high.floats(), high_gain));
    if (problem.next_gain && exists && threadIdx.x % 8 == 0 && low_count > 0) {
      problem.next_squares[std::int64_t{token} * divide_up(problem.features, kTile) + tile] = squares;
    }
  }

  float4 low_gain, high_gain;
};

template <class T>
struct Finisher<T, Epilogue::append> : Features {
  struct Operands {
    float4 cosine, sine;
    int entry;
  };

  BOLIDE_DEVICE Finisher(const LinearProblem& problem, int weight_tile) : Features(problem, weight_tile) {
    const KvCache& cache = problem.cache;
    query_width = problem.features - 2 * cache.kv_heads * cache.head_size;
    dimension = low % cache.head_size;
    kv_head = (low - query_width) / cache.head_size;
    is_value = kv_head >= cache.kv_heads;
    if (is_value) kv_head -= cache.kv_heads;
  }

  BOLIDE_DEVICE Operands fetch(const LinearProblem& problem, int token) const {
    Operands operands{{1, 1, 1, 1}, {}, problem.entries[token]};
    if (problem.rotations && !is_value) {
      const std::int64_t first = std::int64_t{token} * problem.cache.head_size + dimension;
      operands.cosine = load_quad<float>(problem.rotations, first).floats();
      operands.sine = load_quad<float>(problem.rotations, first + problem.cache.head_size / 2).floats();
    }
    return operands;
  }

  BOLIDE_DEVICE void finish(const LinearProblem& problem, int token, bool exists, float4 a, float4 b,
                            const Operands& operands) const {
    if (!exists || operands.entry < 0 || high_count <= 0) return;
    const float4 first = a * operands.cosine - b * operands.sine, second = b * operands.cosine + a * operands.sine;
    if (low < query_width) {
      store_quad<T>(problem.y, std::int64_t{token} * query_width + low, first);
      store_quad<T>(problem.y, std::int64_t{token} * query_width + high, second);
    } else {
      const KvCache& cache = problem.cache;
      __builtin_assume(cache.head_size % kTile == 0);
      store_quad<T>(cache.data, cache.element(operands.entry, kv_head, is_value, dimension), first);
      store_quad<T>(cache.data, cache.element(operands.entry, kv_head, is_value, dimension + high - low), second);
    }
  }

  int query_width, dimension, kv_head;
  bool is_value;
};

// Which of the blocks that split the depth this is.
struct Split {
  int count;
  int rank;
};

// One thread's share of the epilogue of one tile.
template <class T, Epilogue kKind, int kChunk>
class TileEpilogue {
 public:
  static constexpr int kPasses = kChunk / kTokensPerPass;

  // `staged` has room for kChunk x 64 sums.
  BOLIDE_DEVICE TileEpilogue(const LinearProblem& problem, int tile, Split split, float* staged)
      : finisher_(problem, tile), split_(split), staged_(staged) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      if (split.count == 1 || (token_in_chunk(pass) / 4) % split.count == split.rank) own_passes_ |= 1 << pass;
    }
  }

  // Starts the loads that the chunk at `first_token` needs. Tokens from `end_token` on are left out.
  BOLIDE_DEVICE void fetch(const LinearProblem& problem, int first_token, int end_token) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      if (owns(pass))
        operands_[pass] = finisher_.fetch(problem, min(first_token + token_in_chunk(pass), end_token - 1));
    }
  }

  // `stage` writes this block's sums at staged_at(). `scales`, if not null, has one factor for each of the chunk's
  // tokens.
  template <class Stage>
  BOLIDE_DEVICE void finish(const LinearProblem& problem, int first_token, int end_token, const float* scales,
                            Stage stage) {
    stage(staged_);
    synchronize();
    float4 a[kPasses], b[kPasses];
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const float4* own =
          reinterpret_cast<const float4*>(staged_ + staged_at(token_in_chunk(pass), threadIdx.x % 8 * 4));
      if (split_.count == 1) {
        a[pass] = own[0];
        b[pass] = own[Pairing::kHalf / 4];
      } else if (owns(pass)) {
        add_splits(own, a[pass], b[pass]);
      }
    }
    if (split_.count > 1) arrive_at_cluster();
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      if (!owns(pass)) continue;
      const int token = first_token + token_in_chunk(pass);
      const float scale = scales ? scales[token_in_chunk(pass)] : 1;
      finisher_.finish(problem, token, token < end_token, a[pass] * scale + finisher_.low_bias,
                       b[pass] * scale + finisher_.high_bias, operands_[pass]);
    }
    // Nobody still reads the staged sums, so they may be overwritten or the block may exit.
    split_.count > 1 ? wait_for_cluster() : sync_warpgroup();
  }

 private:
  BOLIDE_DEVICE static int token_in_chunk(int pass) {
    return pass * kTokensPerPass + threadIdx.x % kEpilogueThreads / 8;
  }
  // Blocks that split the depth deal the tokens out by warps.
  BOLIDE_DEVICE bool owns(int pass) const { return own_passes_ >> pass & 1; }
  BOLIDE_DEVICE void synchronize() const { split_.count > 1 ? sync_cluster() : sync_warpgroup(); }

  // Two blocks at a time, so that their loads overlap. The count is even.
  BOLIDE_DEVICE void add_splits(const float4* own, float4& a, float4& b) const {
    a = b = float4{};
#pragma unroll 1
    for (int rank = 0; rank < split_.count; rank += 2) {
      const float4 *first = in_block(own, rank), *second = in_block(own, rank + 1);
      a = a + (first[0] + second[0]);
      b = b + (first[Pairing::kHalf / 4] + second[Pairing::kHalf / 4]);
    }
  }

  Finisher<T, kKind> finisher_;
  typename Finisher<T, kKind>::Operands operands_[kPasses];
  Split split_;
  float* staged_;
  unsigned own_passes_ = 0;
};

// Calls `use` with the epilogue as a compile-time constant, in `decltype(argument)::kKind`.
template <Epilogue kEpilogue>
struct EpilogueTag {
  static constexpr Epilogue kKind = kEpilogue;
};
template <class Use>
void with_epilogue(Epilogue epilogue, Use use) {
  switch (epilogue) {
    case Epilogue::plain: return use(EpilogueTag<Epilogue::plain>{});
    case Epilogue::gate: return use(EpilogueTag<Epilogue::gate>{});
    case Epilogue::residual: return use(EpilogueTag<Epilogue::residual>{});
    case Epilogue::append: return use(EpilogueTag<Epilogue::append>{});
  }
}

}  // namespace bolide::cuda
