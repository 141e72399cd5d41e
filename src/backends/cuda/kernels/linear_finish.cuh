// What happens to a product's sums once they have their scales and bias, for all linear kernels.
//
// Two neighbouring threads share a token's strip, each with two quads of features: in a gate or rotation, four features
// and their partners (see Pairing), and otherwise eight in a row. A Finisher works out its addresses when it is made,
// reads a token's operands in fetch(), and writes a few tokens in store().
//
// A lone warp may be running this, so the code for a token has no branches. A thread that has no token left repeats the
// last one, and writes the same values again.
#pragma once

#include "backends/cuda/kernels/linear.h"
#include "backends/cuda/tile/rounding.cuh"
#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {

BOLIDE_DEVICE float scale_from_squares(const LinearProblem& problem, float sum) {
  return problem.gain_factor * rsqrtf(sum / problem.depth + problem.epsilon);
}

BOLIDE_DEVICE float bias_of_row(const LinearProblem& problem, int strip, int row) {
  if (!problem.bias) return 0;
  const int feature =
      problem.pairing.first_feature(strip) + row % Pairing::kHalf + row / Pairing::kHalf * (problem.pairing.span / 2);
  return feature < problem.features ? problem.bias[feature] : 0;
}

struct Octet {
  float4 low, high;
};

template <class T>
struct alignas(16) PackedOctet {
  BOLIDE_DEVICE static PackedOctet of(const Octet& x) { return {Quad<T>::of(x.low), Quad<T>::of(x.high)}; }
  BOLIDE_DEVICE Octet floats() const { return {low.floats(), high.floats()}; }

  Quad<T> low, high;
};

// A thread's place in each row of a matrix in global memory.
struct Column {
  template <class Element>
  BOLIDE_DEVICE static Column of(const void* matrix, int width, int column) {
    return {static_cast<char*>(const_cast<void*>(matrix)) + column * sizeof(Element),
            static_cast<unsigned>(width * sizeof(Element))};
  }

  template <class Value>
  BOLIDE_DEVICE Value& at(unsigned row, unsigned offset = 0) const {
    char* address = first + std::uint64_t{row} * row_bytes + offset;
    __builtin_assume(__isGlobal(address));
    return *reinterpret_cast<Value*>(address);
  }

  char* first;
  unsigned row_bytes;
};

// Float32 results are interleaved too, so that the two threads fill a sector of memory with each store.
template <Epilogue kKind>
BOLIDE_DEVICE bool interleaves_quads(const LinearProblem& problem) {
  return kKind == Epilogue::plain ? problem.float32_result : kKind != Epilogue::residual;
}

// The strip's row at which one of this thread's quads begins.
template <Epilogue kKind>
BOLIDE_DEVICE int row_of_quad(const LinearProblem& problem, int quad) {
  const int thread = this_thread() % 2;
  return interleaves_quads<kKind>(problem) ? quad * 8 + thread * 4 : thread * 8 + quad * 4;
}

template <Epilogue kKind>
struct Features {
  static constexpr bool kPairs = kKind == Epilogue::gate || kKind == Epilogue::append;

  BOLIDE_DEVICE Features(const LinearProblem& problem, int strip) {
    low = (kPairs ? problem.pairing.first_feature(strip) : strip * kStripRows) + row_of_quad<kKind>(problem, 0);
    exist = kPairs ? strip < problem.strips() : low < problem.features;
  }

  BOLIDE_DEVICE int high(const LinearProblem& problem) const {
    return low + (kPairs ? problem.pairing.span / 2 : interleaves_quads<kKind>(problem) ? 8 : 4);
  }

  // Only a plain product may end within a thread's features.
  BOLIDE_DEVICE static bool is_ragged(const LinearProblem& problem) {
    return kKind == Epilogue::plain && problem.features % (problem.float32_result ? kStripRows : 8) != 0;
  }

  template <class T>
  BOLIDE_DEVICE float4 load_addend(const LinearProblem& problem, int token, int first) const {
    const T* row = static_cast<const T*>(problem.addend) + std::int64_t{token} * problem.features;
    if (!is_ragged(problem)) return load_quad<T>(row, first).floats();
    const auto at = [&](int i) { return float(row[min(first + i, problem.features - 1)]); };
    return {at(0), at(1), at(2), at(3)};
  }

  int low;  // The first feature of the first quad.
  bool exist;
};

struct NoOperands {};

template <class Operands>
struct TokenSums {
  int token;
  Octet sums;
  Operands operands;
};

// Each stage runs over all of a thread's tokens, so that their latencies overlap.
template <class Item, int kCount, class Visit>
BOLIDE_DEVICE void for_each(Item (&items)[kCount], Visit visit) {
#pragma unroll
  for (Item& item : items) visit(item);
}

template <bool kBothQuads, class Tokens>
BOLIDE_DEVICE void activate(Activation activation, Tokens& tokens) {
  const auto apply_if = [&]<Activation kActivation>() {
    if (activation != kActivation) return;
    const auto of = [](float4 x) {
      return float4{bolide::activate(kActivation, x.x), bolide::activate(kActivation, x.y),
                    bolide::activate(kActivation, x.z), bolide::activate(kActivation, x.w)};
    };
    for_each(tokens,
             [&](auto& item) { item.sums = {of(item.sums.low), kBothQuads ? of(item.sums.high) : item.sums.high}; });
  };
  apply_if.template operator()<Activation::silu>();
  apply_if.template operator()<Activation::gelu>();
  apply_if.template operator()<Activation::gelu_tanh>();
  apply_if.template operator()<Activation::relu>();
}

template <class T, Epilogue kKind>
struct Finisher;

template <class T>
struct Finisher<T, Epilogue::plain> : Features<Epilogue::plain> {
  using Operands = NoOperands;

  BOLIDE_DEVICE Finisher(const LinearProblem& problem, int strip)
      : Features(problem, strip),
        y(problem.float32_result ? Column::of<float>(problem.y, problem.features, low)
                                 : Column::of<T>(problem.y, problem.features, low)) {}

  BOLIDE_DEVICE Operands fetch(const LinearProblem&, int) const { return {}; }

  template <class Tokens>
  BOLIDE_DEVICE void store(const LinearProblem& problem, Tokens& tokens) const {
    if (!exist) return;
    activate</*kBothQuads=*/true>(problem.activation, tokens);
    if (is_ragged(problem)) {
      problem.float32_result ? store_each<float, 8>(problem, tokens) : store_each<T, 4>(problem, tokens);
    } else if (problem.float32_result) {
      for_each(tokens, [&](auto& item) {
        y.at<float4>(item.token) = item.sums.low;
        y.at<float4>(item.token, 8 * sizeof(float)) = item.sums.high;
      });
    } else {
      for_each(tokens, [&](auto& item) { y.at<PackedOctet<T>>(item.token) = PackedOctet<T>::of(item.sums); });
    }
  }

  template <class Result, int kToHigh, class Tokens>
  BOLIDE_DEVICE void store_each(const LinearProblem& problem, Tokens& tokens) const {
    for_each(tokens, [&](auto& item) {
      const Octet& x = item.sums;
      const float values[] = {x.low.x, x.low.y, x.low.z, x.low.w, x.high.x, x.high.y, x.high.z, x.high.w};
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int offset = i / 4 * kToHigh + i % 4;
        if (low + offset < problem.features) y.at<Result>(item.token, offset * sizeof(Result)) = values[i];
      }
    });
  }

  Column y;
};

template <class T>
struct Finisher<T, Epilogue::gate> : Features<Epilogue::gate> {
  using Operands = NoOperands;

  BOLIDE_DEVICE Finisher(const LinearProblem& problem, int strip)
      : Features(problem, strip),
        y(problem.y_scales ? Column::of<std::uint8_t>(problem.y, problem.features / 2, low)
                           : Column::of<T>(problem.y, problem.features / 2, low)) {}

  BOLIDE_DEVICE Operands fetch(const LinearProblem&, int) const { return {}; }

  template <class Tokens>
  BOLIDE_DEVICE void store(const LinearProblem& problem, Tokens& tokens) const {
    if (!exist) return;
    activate</*kBothQuads=*/false>(problem.activation, tokens);
    if (!problem.y_scales)
      return for_each(tokens,
                      [&](auto& item) { y.at<Quad<T>>(item.token) = Quad<T>::of(item.sums.low * item.sums.high); });
    const auto store_codes = [&](Code code) {
      for_each(tokens, [&](auto& item) {
        y.at<std::uint32_t>(item.token) = nearest_codes(code, item.sums.low * item.sums.high * problem.to_y_codes);
      });
    };
    problem.y_code == Code::fp8 ? store_codes(Code::fp8) : store_codes(Code::int8);
    if (low == 0) for_each(tokens, [&](auto& item) { problem.y_scales[item.token] = problem.y_scale; });
  }

  Column y;
};

template <class T>
struct Finisher<T, Epilogue::residual> : Features<Epilogue::residual> {
  using Operands = PackedOctet<T>;

  BOLIDE_DEVICE Finisher(const LinearProblem& problem, int strip) : Features(problem, strip) {
    if (!exist) low = 0;
    if (problem.next_gain)
      gain = {load_quad<float>(problem.next_gain, low).floats(), load_quad<float>(problem.next_gain, low + 4).floats()};
  }

  BOLIDE_DEVICE Operands& in(const LinearProblem& problem, const void* matrix, int token) const {
    return Column::of<T>(matrix, problem.features, low).template at<Operands>(token);
  }

  BOLIDE_DEVICE Operands fetch(const LinearProblem& problem, int token) const {
    return in(problem, problem.residual, token);
  }

  // All lanes of a warp call this together.
  template <class Item, int kCount>
  BOLIDE_DEVICE void store(const LinearProblem& problem, Item (&tokens)[kCount]) const {
    for_each(tokens, [&](Item& item) {
      const Octet residual = item.operands.floats();
      item.sums = {item.sums.low + residual.low, item.sums.high + residual.high};
    });
    if (exist) for_each(tokens, [&](Item& item) { in(problem, problem.y, item.token) = Operands::of(item.sums); });
    if (!problem.next_gain) return;

    const Squares layout{problem.rows, problem.features, problem.is_narrow};
    float squares[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Octet& x = tokens[i].sums;
      const float of_strip = sum_lanes<1, 2>(exist ? dot(x.low, x.low) + dot(x.high, x.high) : 0),
                  of_tile = sum_lanes<2, 8>(of_strip);
      squares[i] = layout.are_per_strip ? of_strip : of_tile;
    }
    if (!exist) return;
    for_each(tokens, [&](Item& item) {
      in(problem, problem.next_scaled, item.token) =
          Operands::of({item.sums.low * gain.low, item.sums.high * gain.high});
    });
    if (!layout.starts_part(low)) return;
#pragma unroll
    for (int i = 0; i < kCount; ++i) problem.next_squares[layout.at(tokens[i].token, low)] = squares[i];
  }

  Octet gain{};
};

// Queries are written as if their rows were entries of a cache with no swizzle.
template <class T>
struct Finisher<T, Epilogue::append> : Features<Epilogue::append> {
  struct Operands {
    float4 cosine, sine;
    int entry;
  };

  BOLIDE_DEVICE Finisher(const LinearProblem& problem, int strip) : Features(problem, strip) {
    const KvCache& cache = problem.cache;
    const int query_width = problem.features - 2 * cache.kv_heads * cache.head_size;
    const int dimension = low % cache.head_size, kv_head = (low - query_width) / cache.head_size;
    const bool is_value = kv_head >= cache.kv_heads;
    is_query = low < query_width;
    rotations = Column::of<float>(problem.rotations, cache.head_size, dimension);
    rotates = problem.rotations && !is_value;
    if (is_query) {
      const unsigned row_bytes = query_width * sizeof(T);
      data = static_cast<char*>(problem.y);
      entries = {.page_bytes = kPageSize * row_bytes, .token_bytes = row_bytes};
      offsets[0] = low * sizeof(T);
      offsets[1] = high(problem) * sizeof(T);
      return;
    }
    const int head = kv_head - (is_value ? cache.kv_heads : 0);
    data = cache.first_entry(sizeof(T), head, is_value);
    entries = cache.entry_strides(sizeof(T));
    offsets[0] = cache.dimension_offset(sizeof(T), dimension);
    offsets[1] = cache.dimension_offset(sizeof(T), dimension + cache.head_size / 2);
    if (cache.storage == Storage::fp8) to_codes = 1 / cache.fixed_scale(is_value);
  }

  BOLIDE_DEVICE Operands fetch(const LinearProblem& problem, int token) const {
    Operands operands{{1, 1, 1, 1}, {}, is_query ? token : problem.entries[token]};
    if (rotates) {
      operands.cosine = rotations.at<float4>(token);
      operands.sine = rotations.at<float4>(token, rotations.row_bytes / 2);
    }
    return operands;
  }

  template <class Tokens>
  BOLIDE_DEVICE void store(const LinearProblem&, Tokens& tokens) const {
    if (!exist) return;
    const auto put = [&](auto encode) {
      for_each(tokens, [&](auto& item) {
        const auto& [cosine, sine, entry] = item.operands;
        const Octet& x = item.sums;
        const decltype(encode(x.low)) quads[] = {encode(x.low * cosine - x.high * sine),
                                                 encode(x.high * cosine + x.low * sine)};
#pragma unroll
        for (int i = 0; i < 2; ++i) store_if(entry >= 0, data + entries.at(entry, offsets[i]), quads[i]);
      });
    };
    if (to_codes != 0) return put([&](float4 x) { return nearest_codes(Code::fp8, x * to_codes); });
    put([](float4 x) { return Quad<T>::of(x); });
  }

  // Without a branch around the value's computation.
  template <class Value>
  BOLIDE_DEVICE static void store_if(bool wanted, void* address, const Value& value) {
    const auto* words = reinterpret_cast<const std::uint32_t*>(&value);
    if constexpr (sizeof(Value) == 4) {
      asm volatile("{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.b32 [%1], %2;}" ::"r"(int{wanted}), "l"(address),
                   "r"(words[0]));
    } else if constexpr (sizeof(Value) == 8) {
      asm volatile("{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v2.b32 [%1], {%2, %3};}" ::"r"(int{wanted}),
                   "l"(address), "r"(words[0]), "r"(words[1]));
    } else if (wanted) {
      *static_cast<Value*>(address) = value;
    }
  }

  Column rotations;
  char* data;
  EntryStrides entries;
  unsigned offsets[2];
  float to_codes = 0;
  bool is_query, rotates;
};

// `scale_of` gives a token's scale.
template <class T, Epilogue kKind, class Tokens, class ScaleOf>
BOLIDE_DEVICE void finish(const LinearProblem& problem, const Finisher<T, kKind>& finisher, Tokens& tokens,
                          ScaleOf scale_of) {
  if (problem.addend && finisher.exist) {
    for_each(tokens, [&](auto& item) {
      const float scale = problem.squares ? scale_of(item.token) : 1;
      item.sums = {
          finisher.template load_addend<T>(problem, item.token, finisher.low) * scale + item.sums.low,
          finisher.template load_addend<T>(problem, item.token, finisher.high(problem)) * scale + item.sums.high};
    });
  }
  finisher.store(problem, tokens);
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
