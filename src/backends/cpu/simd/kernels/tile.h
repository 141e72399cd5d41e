// The register-blocked product. Lanes are columns and the operand is broadcast, so each sum is one chain along the
// depth and has the same bits in a tile of any height.
//
// A `Format` says how one step of a panel meets the operand:
//   kType, Operand                    the panel's type, and that of the operand's elements
//   kPasses                           multiplications of each sum in a step
//   weights(address, pass)            one vector of columns
//   add_product(sum, weights, x)      with `x` at the operand's elements for this step and pass
//   store_operand(values, address)
#pragma once

#include "backends/cpu/simd/kernels/vector.h"

namespace bolide::cpu::simd {

// Widens the panel to float32 in registers.
template <class Isa, DType kPanelType>
struct Widened {
  using V = Vector<Isa>;
  using Floats = typename V::Floats;
  using Operand = float;
  static constexpr DType kType = kPanelType;
  static constexpr int kPasses = depth_per_step(kType);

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
  static constexpr DType kType = DType::code;

  static typename Isa::Floats weights(const std::byte* address, int /*pass*/) {
    if constexpr (kCode == Code::int8) return Vector<Isa>::from_integers(Isa::bytes_to_words(address));
    auto halves = Isa::bytes_to_halves(address) << 7 & 0xbf80;
    // Only a NaN carries into the exponent's highest bit.
    halves |= (halves + 0x80) & 0x4000;
    return Isa::load_halves(reinterpret_cast<const std::byte*>(&halves));
  }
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
  static constexpr int kSecondCache = 2;  // As a prefetch names it.
  static constexpr int kRowElements = kOperandRowBytes / sizeof(Operand);
  static constexpr int kVectorBytes = V::kLanes * unit_bytes(Format::kType);

  template <int... kIndex>
  static ProductRoutines routines(std::integer_sequence<int, kIndex...>) {
    return {kTileRows, sizeof(Operand), write_operand, write_softmax, {nullptr, multiply<kIndex + 1>...}};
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

  // A panel that is wider than the registers allow is taken in parts.
  template <int kRows>
  static void multiply(const Tile& tile) {
    constexpr int kVectors = kRows * 4 <= Isa::kAccumulators && V::kLanes * 4 <= kPanelWidth ? 4 : 2;
    constexpr int kParts = kPanelWidth / (kVectors * V::kLanes);
    const int prefetch_stride = tile.prefetch_stride / kParts;
#pragma GCC unroll 1
    for (int part = 0; part < kParts; ++part) {
      multiply_part<kRows, kVectors>(tile, part * kVectors, tile.prefetch + part * prefetch_stride * tile.steps,
                                     prefetch_stride);
    }
  }

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void multiply_part(const Tile& tile, int first_vector, const std::byte* prefetch,
                                                   std::int64_t prefetch_stride) {
    constexpr int kSums = kRows * kVectors;
    Floats sums[kSums];
    const std::int64_t sums_stride = tile.sums_stride, stride = tile.stride;
    float* out = tile.sums + first_vector * V::kLanes;
#pragma GCC unroll 32
    for (int i = 0; i < kSums; ++i) {
      sums[i] = tile.accumulate ? V::load(out + i / kVectors * sums_stride + i % kVectors * V::kLanes) : Floats{};
    }

    const std::byte* panel = tile.panel + first_vector * kVectorBytes;
    const auto* x = reinterpret_cast<const Operand*>(tile.operand);
    const Operand* const end = x + tile.steps * depth_per_step(Format::kType);
    // The rows that follow are usually the next tile's.
    const Operand* next_rows = x + kRows * kRowElements;
    do {
      if constexpr (kRows >= kTileRows - 1) __builtin_prefetch(next_rows, 0, kSecondCache);
      next_rows += kRows * depth_per_step(Format::kType);
      __builtin_prefetch(prefetch, 0, kSecondCache);
      __builtin_prefetch(prefetch + prefetch_stride / 2, 0, kSecondCache);
      prefetch += prefetch_stride;
      add_step<kRows, kVectors>(sums, panel, x);
      panel += stride;
      x += depth_per_step(Format::kType);
    } while (x != end);

    // Otherwise the compiler keeps every address from the loads above, and spills them.
    asm("" : "+r"(out));
#pragma GCC unroll 32
    for (int i = 0; i < kSums; ++i) V::store(sums[i], out + i / kVectors * sums_stride + i % kVectors * V::kLanes);
  }

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void add_step(Floats* sums, const std::byte* panel, const Operand* x) {
#pragma GCC unroll 2
    for (int pass = 0; pass < Format::kPasses; ++pass) {
      Floats weights[kVectors];
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) weights[i] = Format::weights(panel + i * kVectorBytes, pass);
#pragma GCC unroll 32
      for (int i = 0; i < kRows * kVectors; ++i) {
        sums[i] = Format::add_product(sums[i], weights[i % kVectors], x + i / kVectors * kRowElements + pass);
      }
    }
  }
};

}  // namespace bolide::cpu::simd
