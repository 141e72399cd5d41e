// The routines for AVX2 with FMA and F16C, and the product that uses AVX-VNNI.
#include <immintrin.h>

#include "backends/cpu/simd/routines.h"

// The compiler emits VNNI instructions only where they are written out, so the other routines run without them.
BOLIDE_BEGIN_INSTRUCTIONS("avx2,fma,f16c,avxvnni")
#include "backends/cpu/simd/kernels/all.h"

namespace bolide::cpu::simd {
namespace {

struct Avx2 {
  using Floats [[gnu::vector_size(32)]] = float;
  using Words [[gnu::vector_size(32)]] = std::uint32_t;
  using Halves [[gnu::vector_size(16)]] = std::uint16_t;
  using Bytes [[gnu::vector_size(8)]] = std::uint8_t;
  static constexpr int kAccumulators = 12;

  // The bfloat16 tile needs all sixteen registers. Free to pick another form of the instruction, GCC spills.
  static Floats fma(Floats a, Floats b, Floats c) {
    asm("vfmadd231ps %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
    return c;
  }
  static Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
  static Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
  static void pin(Floats& values) { asm volatile("" : "+x"(values)); }
  static Floats add_byte_dots(Floats sums, Floats weights, Words x) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(weights), "x"(x));
    return sums;
  }
  static Floats load_halves(const std::byte* address) {
    return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(address)));
  }
  static Words bytes_to_words(const std::byte* address) {
    return __builtin_bit_cast(Words, _mm256_cvtepi8_epi32(_mm_loadu_si64(address)));
  }
  static Halves bytes_to_halves(const std::byte* address) {
    return __builtin_bit_cast(Halves, _mm_cvtepi8_epi16(_mm_loadu_si64(address)));
  }
};

}  // namespace
}  // namespace bolide::cpu::simd
BOLIDE_END_INSTRUCTIONS

namespace bolide::cpu::simd {

Routines avx2_routines() { return routines_for<Avx2>(); }

Routines avx2_vnni_routines() { return vnni_routines_for<Avx2>(); }

}  // namespace bolide::cpu::simd
