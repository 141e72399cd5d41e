// The register-blocked product. Lanes are columns and the operand is broadcast, so each sum is one chain along the
// depth and has the same bits in a tile of any height.
//
// A `Format` says how one step of a panel meets the operand:
//   Operand                           the type of the operand's elements
//   kUnitBytes, kDepth                a step's size in one column, and how many of the operand's elements it meets
//   kPasses                           multiplications of each sum in a step
//   weights(address, pass)            one vector of columns
//   add_product(sum, weights, x)      with `x` at the operand's elements for this step and pass
//   store_operand(values, address)
#pragma once

#include "backends/cpu/simd/kernels/twelve_bits.h"

namespace bolide::cpu::simd {

// Widens the panel to float32 in registers.
template <class Isa, DType kType>
struct Widened {
  using V = Vector<Isa>;
  using Floats = typename V::Floats;
  using Operand = float;
  static constexpr int kUnitBytes = unit_bytes(kType), kDepth = depth_per_step(kType), kPasses = kDepth;

  static Floats weights(const std::byte* address, int pass) {
    if constexpr (kType == DType::f16) return Isa::load_halves(address);
    if constexpr (kType == DType::f32) return V::load(address);
    const auto pairs = V::bits_of(V::load(address));
    return V::floats_from(pass == 0 ? pairs << 16 : pairs & 0xffff0000);
  }
  static Floats add_product(Floats sum, Floats weights, const Operand* x) {
    return Isa::fma(weights, V::splat(*x), sum);
  }
  static void store_operand(Floats values, Operand* address) { V::store(values, address); }
};

template <class Isa, Code kCode>
struct ByteCodes : Widened<Isa, DType::f32> {
  static constexpr int kUnitBytes = 1;

  static typename Isa::Floats weights(const std::byte* address, int /*pass*/) {
    if constexpr (kCode == Code::int8) return Vector<Isa>::from_integers(Isa::bytes_to_words(address));
    auto halves = Isa::bytes_to_halves(address) << 7 & 0xbf80;
    // Only a NaN carries into the exponent's highest bit.
    halves |= (halves + 0x80) & 0x4000;
    return Isa::load_halves(reinterpret_cast<const std::byte*>(&halves));
  }
};

inline constexpr int kSecondCache = 2;  // As a prefetch names it.

// The sums that the registers hold: kRows of the operand by kVectors of columns. A panel that is wider than they allow
// is taken in parts.
template <class Isa, class Format, int kRows>
struct Sums {
  using Floats = typename Isa::Floats;
  using Operand = typename Format::Operand;
  static constexpr int kLanes = Vector<Isa>::kLanes;
  static constexpr int kVectors = kRows * 4 <= Isa::kAccumulators && kLanes * 4 <= kPanelWidth ? 4 : 2;
  static constexpr int kParts = kPanelWidth / (kVectors * kLanes);
  static constexpr int kRowElements = kOperandRowBytes / sizeof(Operand);

  [[gnu::always_inline]] void add(const Floats* weights, const Operand* x) {
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      values[i] = Format::add_product(values[i], weights[i % kVectors], x + i / kVectors * kRowElements);
    }
  }

  // Meanwhile it fetches, and moves on, `prefetch` and `next_rows`, which are usually the next tile's operand.
  [[gnu::always_inline]] void add_steps(const std::byte* panel, std::int64_t stride, const Operand* x, int steps,
                                        const Operand*& next_rows, const std::byte*& prefetch,
                                        std::int64_t prefetch_stride) {
    const Operand* const end = x + steps * Format::kDepth;
    do {
      if constexpr (kRows >= Isa::kAccumulators / 2 - 1) __builtin_prefetch(next_rows, 0, kSecondCache);
      next_rows += kRows * Format::kDepth;
      __builtin_prefetch(prefetch, 0, kSecondCache);
      __builtin_prefetch(prefetch + prefetch_stride / 2, 0, kSecondCache);
      prefetch += prefetch_stride;
#pragma GCC unroll 2
      for (int pass = 0; pass < Format::kPasses; ++pass) {
        Floats weights[kVectors];
#pragma GCC unroll 4
        for (int i = 0; i < kVectors; ++i) weights[i] = Format::weights(panel + i * kLanes * Format::kUnitBytes, pass);
        add(weights, x + pass);
      }
      panel += stride;
      x += Format::kDepth;
    } while (x != end);
  }

  Floats values[kRows * kVectors];
};

template <class Isa, class Format>
class Product {
 public:
  static ProductRoutines routines() { return routines(std::make_integer_sequence<int, kTileRows>()); }

 private:
  using V = Vector<Isa>;
  using Floats = typename V::Floats;
  using Operand = typename Format::Operand;
  static constexpr int kTileRows = Isa::kAccumulators / 2;
  static constexpr int kRowElements = kOperandRowBytes / sizeof(Operand);

  template <int... kIndex>
  static ProductRoutines routines(std::integer_sequence<int, kIndex...>) {
    ProductRoutines routines{
        kTileRows, sizeof(Operand), write_operand, write_softmax, {nullptr, multiply<kIndex + 1>...}};
    // Only bfloat16 has two depths in a step.
    if constexpr (Format::kDepth == 2)
      routines.expand_and_multiply = {nullptr, multiply<kIndex + 1, const Expansion&>...};
    return routines;
  }

  static void write_operand(const float* values, int count, float scale, std::byte* operand) {
    for (int i = 0; i < count; i += V::kLanes) {
      Format::store_operand(V::load(values + i, count - i) * scale, reinterpret_cast<Operand*>(operand) + i);
    }
  }

  // All peaks come first, so that no row's exponentials wait for a reduction.
  static void write_softmax(const float* scores, int rows, int count, std::byte* operand, Softmax* softmaxes) {
    constexpr int kRowScores = kOperandRowBytes / sizeof(float), kTerms = sizeof(Operand) == 2 ? 5 : 7;
    for (int row = 0; row < rows; ++row) {
      Floats peaks = V::splat(Softmax::kNoPeak);
      for (const float *at = scores + row * kRowScores, *end = at + count; at != end; at += 2 * V::kLanes) {
        peaks = Isa::max(peaks, Isa::max(V::load(at), V::load(at + V::kLanes)));
      }
      softmaxes[row].peak = V::max_of(peaks);
    }
    for (int row = 0; row < rows; ++row) {
      const float peak = softmaxes[row].peak;
      Floats totals{};
      for (int i = 0; i < count; i += V::kLanes) {
        const Floats weights = V::template exp2<kTerms>(V::load(scores + row * kRowScores + i) - peak);
        totals += weights;
        Format::store_operand(weights, reinterpret_cast<Operand*>(operand) + row * kRowElements + i);
      }
      softmaxes[row].total = V::sum_of(totals);
    }
  }

  template <int kRows>
  [[gnu::always_inline]] static void add_panel(Sums<Isa, Format, kRows>& sums, const Tile& tile, int column,
                                               const std::byte*& prefetch) {
    const auto* x = reinterpret_cast<const Operand*>(tile.operand);
    const Operand* next_rows = x + kRows * kRowElements;
    sums.add_steps(tile.panel + column * Format::kUnitBytes, tile.stride, x, tile.steps, next_rows, prefetch,
                   tile.prefetch_stride / sums.kParts);
  }

  template <int kRows>
  [[gnu::always_inline]] static void add_panel(Sums<Isa, Format, kRows>& sums, const Tile& tile, int column,
                                               const std::byte*& prefetch, const Expansion& expansion) {
    const auto* x = reinterpret_cast<const Operand*>(tile.operand);
    const Operand* next_rows = x + kRows * kRowElements;
    const int prefetch_stride = divide_up(tile.prefetch_stride, sums.kParts),
              advance = expansion.keep ? TwelveBitRun::kQuadBytes : 0;
    std::byte* panel = expansion.panel;
    int left = tile.steps;
    for (const TwelveBitRun* run = expansion.runs; left > 0; ++run) {
      TwelveBitReader<Isa, Sums<Isa, Format, kRows>::kVectors> reader(*run, column);
      for (int quad = 0; quad < TwelveBitRun::kQuads && left > 0;
           ++quad, left -= 4, panel += advance, x += 4 * Format::kDepth) {
        reader.expand(quad, panel);
        sums.add_steps(panel + column * Format::kUnitBytes, kWordRowBytes, x, left < 4 ? left : 4, next_rows, prefetch,
                       prefetch_stride);
      }
    }
  }

  template <int kRows, class... MaybeExpansion>
  static void multiply(const Tile& tile, MaybeExpansion... expansion) {
    using Part = Sums<Isa, Format, kRows>;
    constexpr int kVectors = Part::kVectors, kSums = kRows * kVectors;
    const std::int64_t sums_stride = tile.sums_stride;
    const std::byte* prefetch = tile.prefetch;
#pragma GCC unroll 1
    for (int column = 0; column < kPanelWidth; column += kVectors * V::kLanes) {
      Part sums;
      float* out = tile.sums + column;
#pragma GCC unroll 32
      for (int i = 0; i < kSums; ++i) {
        sums.values[i] =
            tile.accumulate ? V::load(out + i / kVectors * sums_stride + i % kVectors * V::kLanes) : Floats{};
      }
      add_panel(sums, tile, column, prefetch, expansion...);

      // Otherwise the compiler keeps every address from the loads above, and spills them.
      asm("" : "+r"(out));
#pragma GCC unroll 32
      for (int i = 0; i < kSums; ++i)
        V::store(sums.values[i], out + i / kVectors * sums_stride + i % kVectors * V::kLanes);
    }
  }
};

}  // namespace bolide::cpu::simd
