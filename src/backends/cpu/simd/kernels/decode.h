// From the planes of a chunk (see coded_panel.h) to the exact values of its codes.
#pragma once

#include "backends/cpu/simd/kernels/tile.h"

namespace bolide::cpu::simd {

template <class Isa, Code kCode>
struct Fields {
  using V = Vector<Isa>;
  using Floats = typename V::Floats;
  using Words = typename V::Words;
  static constexpr int kBits = bits_of(kCode), kLow = low_bits_of(kCode), kHigh = high_bits_of(kCode);
  static constexpr std::uint32_t kMask = (1 << kBits) - 1;

  // The codes from `depth` on, each in the lowest bits of a lane, with anything above them. `lanes` has the lowest bit
  // of each lane.
  [[gnu::always_inline]] static Words at(const std::byte* chunk, int column, int depth, std::uint32_t lanes = 1) {
    const Words low = moved(chunk, field_place(kLow, column, depth), 0);
    if constexpr (kHigh == 0) return low;
    const std::uint32_t mask = ((1 << kLow) - 1) * lanes;
    return (low & mask) | (moved(chunk + plane_bytes(kLow), field_place(kHigh, column, depth), kLow) & ~mask);
  }

  // No step has a subnormal number, on which some processors are slow.
  [[gnu::always_inline]] static Floats values(Words fields) {
    if constexpr (is_integer(kCode)) return V::floats_from((fields & kMask) | 0x4b000000) - (0x1p23f + bias_of(kCode));
    constexpr int kMantissaBits = kCode == Code::fp8 ? 3 : 1, kExponentBias = kCode == Code::fp8 ? 7 : 1;
    constexpr float kLeastNormal = 2.0f / (1 << kExponentBias);
    const Floats normal =
        V::floats_from(((fields & kMask >> 1) << (23 - kMantissaBits)) + ((127 - kExponentBias) << 23));
    const Floats size = Isa::min(normal, Isa::fma(normal, V::splat(2), V::splat(-kLeastNormal)));
    return V::floats_from(V::bits_of(size) | (fields << (32 - kBits) & 0x80000000));
  }

  // The values of the fields from `first` on, one in each lane.
  static Floats table(std::uint32_t first) {
    return values(counting(std::make_integer_sequence<std::uint32_t, V::kLanes>()) + first);
  }

 private:
  [[gnu::always_inline]] static Words moved(const std::byte* plane, FieldPlace place, int bit) {
    const Words words = V::bits_of(V::load(plane + place.word_at));
    return place.shift >= bit ? words >> (place.shift - bit) : words << (bit - place.shift);
  }

  template <std::uint32_t... kLane>
  static Words counting(std::integer_sequence<std::uint32_t, kLane...>) {
    return Words{kLane...};
  }
};

// Codes meet a float32 operand.
template <class Isa>
struct FloatCodes : Widened<Isa, DType::f32> {
  using V = Vector<Isa>;
  using Floats = typename V::Floats;
  static constexpr bool kBiased = false;

  template <Code kCode>
  struct Decoder {
    [[gnu::always_inline]] Floats operator()(const std::byte* chunk, int column, int depth) const {
      const auto fields = Fields<Isa, kCode>::at(chunk, column, depth);
      if constexpr (V::kLanes == 16 && bits_of(kCode) <= 4) return Isa::look_up(table, fields);
      return Fields<Isa, kCode>::values(fields);
    }

    Floats table;
  };
  template <Code kCode>
  static Decoder<kCode> decoder() {
    return {Fields<Isa, kCode>::table(0)};
  }

  static Floats to_floats(Floats sum) { return sum; }
};

// Biased integer codes meet an int8 operand, four at a time, in sums of 32-bit integers. They pass as Floats: cast in
// each step, the sums would not stay in registers.
template <class Isa>
struct ByteDots {
  using V = Vector<Isa>;
  using Floats = typename V::Floats;
  using Operand = std::int8_t;
  static constexpr int kUnitBytes = 4, kDepth = 4, kPasses = 1;
  static constexpr bool kBiased = true;

  template <Code kCode>
  struct Decoder {
    [[gnu::always_inline]] Floats operator()(const std::byte* chunk, int column, int depth) const {
      constexpr std::uint32_t kLanes = 0x01010101;
      return V::floats_from(Fields<Isa, kCode>::at(chunk, column, depth, kLanes) & Fields<Isa, kCode>::kMask * kLanes);
    }
  };
  template <Code kCode>
  static Decoder<kCode> decoder() {
    return {};
  }

  static Floats weights(const std::byte* address, int /*pass*/) { return V::load(address); }
  static Floats add_product(Floats sum, Floats weights, const Operand* x) {
    std::uint32_t four;
    std::memcpy(&four, x, sizeof(four));
    return Isa::add_byte_dots(sum, weights, four + typename V::Words{});
  }
  static Floats to_floats(Floats sum) { return V::from_integers(V::bits_of(sum)); }
};

}  // namespace bolide::cpu::simd
