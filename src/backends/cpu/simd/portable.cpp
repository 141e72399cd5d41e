// The routines on vectors of 128 bits, which every 64-bit processor has.
#include "backends/cpu/simd/kernels/all.h"

namespace bolide::cpu::simd {
namespace {

struct Portable {
  using Floats [[gnu::vector_size(16)]] = float;
  using Words [[gnu::vector_size(16)]] = std::uint32_t;
  using Halves [[gnu::vector_size(8)]] = std::uint16_t;
  using Bytes [[gnu::vector_size(4)]] = std::uint8_t;
  static constexpr int kAccumulators = 8;

  static Floats fma(Floats a, Floats b, Floats c) { return a * b + c; }
  static Floats max(Floats a, Floats b) { return a > b ? a : b; }
  static void pin(Floats& /*values*/) {}
  static Floats min(Floats a, Floats b) { return a < b ? a : b; }

  // Rebiases the exponent with a product, which also makes subnormal numbers normal.
  static Floats load_halves(const std::byte* address) {
    using Eight [[gnu::vector_size(16)]] = std::uint16_t;
    using Longs [[gnu::vector_size(16)]] = std::uint64_t;
    std::uint64_t four;
    std::memcpy(&four, address, sizeof(four));
    const auto narrow = __builtin_bit_cast(Eight, (Longs{four, 0}));
    const auto halves = __builtin_bit_cast(Words, __builtin_shufflevector(narrow, Eight{}, 0, 8, 1, 9, 2, 10, 3, 11));
    const Floats size = __builtin_bit_cast(Floats, (halves & 0x7fff) << 13) * 0x1p112f;
    const Words not_finite = __builtin_bit_cast(Words, size >= 0x1p16f) & 0x7f800000;
    return __builtin_bit_cast(Floats, __builtin_bit_cast(Words, size) | not_finite | halves >> 15 << 31);
  }
  static Words bytes_to_words(const std::byte* address) {
    return __builtin_convertvector(signed_bytes(address), Words);
  }
  static Halves bytes_to_halves(const std::byte* address) {
    return __builtin_convertvector(signed_bytes(address), Halves);
  }

 private:
  using SignedBytes [[gnu::vector_size(4)]] = std::int8_t;

  static SignedBytes signed_bytes(const std::byte* address) {
    SignedBytes bytes;
    std::memcpy(&bytes, address, sizeof(bytes));
    return bytes;
  }
};

}  // namespace

Routines portable_routines() { return routines_for<Portable>(); }

}  // namespace bolide::cpu::simd
