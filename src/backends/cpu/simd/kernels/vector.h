// Arithmetic on one vector of floats, in the compiler's vector types.
//
// An `Isa` is a type that is local to its source file, so that every template on it is too. It has:
//   Floats, Words, Halves, Bytes   vectors of float and of unsigned integers, all with as many lanes
//   kAccumulators         how many vectors a product may keep in registers
//   fma(a, b, c)          a * b + c
//   max(a, b), min(a, b)  a > b ? a : b, and a < b ? a : b
//   pin(values)           says that they are in a register now
//   load_halves(address)  widens one vector's worth of float16
//   bytes_to_words(address), bytes_to_halves(address)   widen one vector's worth of signed bytes
//   look_up(table, indexes)                             by the lowest four bits; only with 16 lanes
//   add_byte_dots(sums, unsigned bytes, signed bytes)   only for VNNI
#pragma once

#include "backends/cpu/simd/routines.h"

namespace bolide::cpu::simd {

template <class Isa>
struct Vector {
  using Floats = typename Isa::Floats;
  using Words = typename Isa::Words;
  using Integers = decltype(Words{} < Words{});
  static constexpr int kLanes = sizeof(Floats) / sizeof(float);

  // Subtracting zero is exact, so it costs nothing.
  static Floats splat(float value) { return value - Floats{}; }
  static Floats floats_from(Words bits) { return __builtin_bit_cast(Floats, bits); }
  static Words bits_of(Floats values) { return __builtin_bit_cast(Words, values); }
  static Floats from_integers(Words values) {
    return __builtin_convertvector(__builtin_bit_cast(Integers, values), Floats);
  }

  // Lanes from `count` on are zero.
  [[gnu::always_inline]] static Floats load(const void* source, std::int64_t count = kLanes) {
    if (count < kLanes) [[unlikely]]
      return load_part(source, count);
    Floats values;
    std::memcpy(&values, source, sizeof(values));
    return values;
  }

  [[gnu::always_inline]] static void store(Floats values, float* target, std::int64_t count = kLanes) {
    if (count < kLanes) [[unlikely]]
      return store_part(values, target, count);
    std::memcpy(target, &values, sizeof(values));
  }

  static float sum_of(Floats values) { return fold<false>(values)[0]; }
  static float max_of(Floats values) { return fold<true>(values)[0]; }

  // For x up to 128. Exactly 1 at 0, and exactly 0 from -127 down. Keeps a NaN. Five terms are enough for bfloat16.
  template <int kTerms = 7>
  [[gnu::always_inline]] static Floats exp2(Floats x) {
    // Adding this leaves the nearest integer, with the exponent's bias, in the lowest bits.
    constexpr float kRounder = 0x1.8p23f + 127;
    constexpr float kTaylor[] = {
        1, 6.93147181e-1f, 2.40226507e-1f, 5.55041087e-2f, 9.61812911e-3f, 1.33335581e-3f, 1.54035304e-4f};
    x = Isa::max(splat(-127), x);
    const Floats shifted = x + kRounder;
    return polynomial<kTerms>(kTaylor, x - (shifted - kRounder)) * floats_from(bits_of(shifted) << 23);
  }

  [[gnu::always_inline]] static Floats activate(Activation activation, Floats x) {
    switch (activation) {
      case Activation::none: break;
      case Activation::silu: return x / (1 + exp(-x));
      case Activation::gelu: return x * normal_distribution(x);
      case Activation::gelu_tanh: return x / (1 + exp(-1.59576912f * (x + 0.044715f * x * x * x)));
      case Activation::relu: return x < 0 ? Floats{} : x;
    }
    return x;
  }

 private:
  [[gnu::noinline]] static Floats load_part(const void* source, std::int64_t count) {
    Floats values{};
    std::memcpy(&values, source, count * sizeof(float));
    return values;
  }

  [[gnu::noinline]] static void store_part(Floats values, float* target, std::int64_t count) {
    std::memcpy(target, &values, count * sizeof(float));
  }

  template <int kDistance, int... kLane>
  static Floats swap_lanes(Floats values, std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(values, values, (kLane ^ kDistance)...);
  }

  template <bool kMax, int kDistance = kLanes / 2>
  static Floats fold(Floats values) {
    const Floats other = swap_lanes<kDistance>(values, std::make_integer_sequence<int, kLanes>());
    values = kMax ? Isa::max(values, other) : values + other;
    if constexpr (kDistance > 1) values = fold<kMax, kDistance / 2>(values);
    return values;
  }

  // The coefficients start with the constant term.
  template <int kTerms>
  [[gnu::always_inline]] static Floats polynomial(const float* coefficients, Floats x) {
    Floats sum = splat(coefficients[kTerms - 1]);
#pragma GCC unroll 8
    for (int i = kTerms - 2; i >= 0; --i) sum = Isa::fma(sum, x, splat(coefficients[i]));
    return sum;
  }

  [[gnu::always_inline]] static Floats exp(Floats x) {
    x *= 1.44269504f;
    return exp2(x > 128 ? splat(128) : x);
  }

  // The cumulative one, within 1e-7, from Abramowitz and Stegun's formula 7.1.26 for erf.
  static Floats normal_distribution(Floats x) {
    constexpr float kSeries[] = {0, 0.254829592f, -0.284496736f, 1.421413741f, -1.453152027f, 1.061405429f};
    const Floats z = Isa::max(x, -x) * 0.70710678f;
    const Floats tail = 0.5f * polynomial<std::size(kSeries)>(kSeries, 1 / (1 + 0.3275911f * z)) * exp(-z * z);
    return x < 0 ? tail : 1 - tail;
  }
};

}  // namespace bolide::cpu::simd
