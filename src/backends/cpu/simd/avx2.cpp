// The routines for AVX2 with FMA and F16C.
#include <immintrin.h>

#include "backends/cpu/simd/routines.h"

BOLIDE_BEGIN_INSTRUCTIONS("avx2,fma,f16c")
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

bolide::cpu::simd::Routines bolide::cpu::simd::avx2_routines() { return routines_for<Avx2>(); }
