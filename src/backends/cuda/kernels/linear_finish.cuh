// What happens to a product's sums, for all linear kernels.
//
// Two neighbouring threads share a token's strip, each with two quads of features: in a gate or rotation, four features
// and their partners (see Pairing), and otherwise eight in a row. A Finisher reads its constants when it is made, a
// token's operands in fetch(), and writes in store().
#pragma once

#include "backends/cuda/kernels/linear.h"
#include "backends/cuda/tile/kv_cache.cuh"
#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {

template <Epilogue kKind>
inline constexpr bool kPairsFeatures = kKind == Epilogue::gate || kKind == Epilogue::append;

BOLIDE_DEVICE float scale_from_squares(const LinearProblem& problem, float sum) {
  return problem.gain_factor * rsqrtf(sum / problem.depth + problem.epsilon);
}

struct Octet {
  float4 low, high;
};

template <class T>
struct alignas(16) PackedOctet {
  Quad<T> low, high;
};

template <class T>
BOLIDE_DEVICE void store_octet(void* base, std::int64_t element, const Octet& x) {
  *reinterpret_cast<PackedOctet<T>*>(static_cast<T*>(base) + element) = {Quad<T>::of(x.low), Quad<T>::of(x.high)};
}

// Which of the strip's two threads gets one of its rows, and in which quad. The place in the quad is row % 4.
template <Epilogue kKind>
BOLIDE_DEVICE int thread_of_row(int row) {
  return kPairsFeatures<kKind> ? row / 4 % 2 : row / 8;
}
template <Epilogue kKind>
BOLIDE_DEVICE int quad_of_row(int row) {
  return kPairsFeatures<kKind> ? row / 8 : row / 4 % 2;
}

template <Epilogue kKind>
struct Features {
  BOLIDE_DEVICE Features(const LinearProblem& problem, int strip) {
    low = kPairsFeatures<kKind> ? problem.pairing.first_feature(strip) + this_thread() % 2 * 4
                                : strip * kStripRows + this_thread() % 2 * 8;
    high = low + (kPairsFeatures<kKind> ? problem.pairing.span / 2 : 4);
    exist = low < problem.features;
    bias = load(problem.bias);
  }

  // Constants are padded, so the last octet may be read whole.
  BOLIDE_DEVICE Octet load(const float* constants) const {
    if (!constants || !exist) return {};
    return {load_quad<float>(constants, low).floats(), load_quad<float>(constants, high).floats()};
  }

  int low, high;  // The first feature of each quad.
  bool exist;
  Octet bias;
};

struct NoOperands {};

template <class T, Epilogue kKind>
struct Finisher;

template <class T>
struct Finisher<T, Epilogue::plain> : Features<Epilogue::plain> {
  using Operands = NoOperands;
  using Features::Features;

  BOLIDE_DEVICE Operands fetch(const LinearProblem&, int) const { return {}; }

  BOLIDE_DEVICE void store(const LinearProblem& problem, int token, bool wanted, const Octet& x, Operands) const {
    if (!wanted) return;
    const std::int64_t element = std::int64_t{token} * problem.features + low;
    problem.float32_result ? store_as<float>(problem, element, x) : store_as<T>(problem, element, x);
  }

  template <class Result>
  BOLIDE_DEVICE void store_as(const LinearProblem& problem, std::int64_t element, const Octet& x) const {
    if (problem.features % 8 == 0) return store_octet<Result>(problem.y, element, x);
    const float values[] = {x.low.x, x.low.y, x.low.z, x.low.w, x.high.x, x.high.y, x.high.z, x.high.w};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (low + i < problem.features) static_cast<Result*>(problem.y)[element + i] = values[i];
    }
  }
};

template <class T>
struct Finisher<T, Epilogue::gate> : Features<Epilogue::gate> {
  using Operands = NoOperands;
  using Features::Features;

  BOLIDE_DEVICE Operands fetch(const LinearProblem&, int) const { return {}; }

  BOLIDE_DEVICE void store(const LinearProblem& problem, int token, bool wanted, const Octet& x, Operands) const {
    if (wanted) store_quad<T>(problem.y, std::int64_t{token} * (problem.features / 2) + low, x.low * x.high);
  }
};

template <class T>
struct Finisher<T, Epilogue::residual> : Features<Epilogue::residual> {
  using Operands = PackedOctet<T>;

  BOLIDE_DEVICE Finisher(const LinearProblem& problem, int strip)
      : Features(problem, strip), gain(load(problem.next_gain)) {}

  BOLIDE_DEVICE Operands fetch(const LinearProblem& problem, int token) const {
    return *reinterpret_cast<const Operands*>(static_cast<const T*>(problem.residual) +
                                              std::int64_t{token} * problem.features + (exist ? low : 0));
  }

  BOLIDE_DEVICE void store(const LinearProblem& problem, int token, bool wanted, const Octet& product,
                           const Operands& residual) const {
    const std::int64_t element = std::int64_t{token} * problem.features + low;
    const Octet x{product.low + residual.low.floats(), product.high + residual.high.floats()};

    const float of_strip = sum_lanes<1, 2>(wanted ? dot(x.low, x.low) + dot(x.high, x.high) : 0),
                of_tile = sum_lanes<2, 8>(of_strip);
    if (wanted) store_octet<T>(problem.y, element, x);
    if (wanted && problem.next_gain) {
      store_octet<T>(problem.next_scaled, element, {x.low * gain.low, x.high * gain.high});
      const Squares layout{problem.rows, problem.features};
      if (layout.starts_part(low))
        problem.next_squares[layout.at(token, low)] = layout.are_per_strip() ? of_strip : of_tile;
    }
  }

  Octet gain;
};

template <class T>
struct Finisher<T, Epilogue::append> : Features<Epilogue::append> {
  struct Operands {
    float4 cosine, sine;
    int entry;
  };

  BOLIDE_DEVICE Finisher(const LinearProblem& problem, int strip) : Features(problem, strip) {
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
      operands.sine = load_quad<float>(problem.rotations, first + (high - low)).floats();
    }
    return operands;
  }

  BOLIDE_DEVICE void store(const LinearProblem& problem, int token, bool wanted, const Octet& x,
                           const Operands& operands) const {
    const KvCache& cache = problem.cache;
    __builtin_assume(cache.head_size % kTile == 0 && dimension >= 0 && high > low);
    const bool is_query = low < query_width;
    const auto put = [&](int offset, float4 quad) {
      if (!wanted || operands.entry < 0) return;
      if (!is_query && cache.storage == Storage::fp8)
        return store_fp8_quad<T>(cache, operands.entry, kv_head, is_value, dimension + offset, quad);
      const std::int64_t element = is_query ? std::int64_t{token} * query_width + low + offset
                                            : cache.element(operands.entry, kv_head, is_value, dimension + offset);
      store_quad<T>(is_query ? problem.y : cache.data, element, quad);
    };
    put(0, x.low * operands.cosine - x.high * operands.sine);
    put(high - low, x.high * operands.cosine + x.low * operands.sine);
  }

  int query_width, dimension, kv_head;
  bool is_value;
};

template <Activation kActivation>
BOLIDE_DEVICE float4 activate(float4 x) {
  return {bolide::activate(kActivation, x.x), bolide::activate(kActivation, x.y), bolide::activate(kActivation, x.z),
          bolide::activate(kActivation, x.w)};
}

template <class Finisher>
struct TokenSums {
  int token;
  bool wanted;
  float scale;
  Octet sums;
  typename Finisher::Operands operands;
};

// All lanes of a warp call this together. Each stage runs over all the tokens, so that their latencies overlap.
template <class T, Epilogue kKind, int kCount>
BOLIDE_DEVICE void finish(const LinearProblem& problem, const Finisher<T, kKind>& finisher,
                          TokenSums<Finisher<T, kKind>> (&tokens)[kCount]) {
#pragma unroll
  for (auto& item : tokens) {
    item.sums = {item.sums.low * item.scale + finisher.bias.low, item.sums.high * item.scale + finisher.bias.high};
  }
  if constexpr (kKind == Epilogue::plain || kKind == Epilogue::gate) {
    const auto activate_if = [&]<Activation kActivation>() {
      if (problem.activation != kActivation) return;
#pragma unroll
      for (auto& item : tokens) {
        item.sums.low = activate<kActivation>(item.sums.low);
        if (kKind == Epilogue::plain) item.sums.high = activate<kActivation>(item.sums.high);
      }
    };
    activate_if.template operator()<Activation::silu>();
    activate_if.template operator()<Activation::gelu>();
    activate_if.template operator()<Activation::gelu_tanh>();
    activate_if.template operator()<Activation::relu>();
  }
#pragma unroll
  for (auto& item : tokens)
    finisher.store(problem, item.token, item.wanted && finisher.exist, item.sums, item.operands);
}

// Calls `use` with the epilogue as a compile-time constant, in `decltype(argument)::kKind`.
template <Epilogue kEpilogue>
struct EpilogueTag {
  static constexpr Epilogue kKind = kEpilogue;
};
#pragma nv_exec_check_disable
template <class Use>
__host__ BOLIDE_DEVICE void with_epilogue(Epilogue epilogue, Use use) {
  switch (epilogue) {
    case Epilogue::plain: return use(EpilogueTag<Epilogue::plain>{});
    case Epilogue::gate: return use(EpilogueTag<Epilogue::gate>{});
    case Epilogue::residual: return use(EpilogueTag<Epilogue::residual>{});
    case Epilogue::append: return use(EpilogueTag<Epilogue::append>{});
  }
}

}  // namespace bolide::cuda
