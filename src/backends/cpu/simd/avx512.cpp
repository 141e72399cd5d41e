// The routines for AVX-512, and the product that uses its bfloat16 dot products.
#include <immintrin.h>

#include "backends/cpu/simd/routines.h"

// The compiler emits bfloat16 instructions only where they are written out, so the other routines run without them.
BOLIDE_BEGIN_INSTRUCTIONS("avx512f,avx512bw,avx512dq,avx512vl,avx512bf16,fma")
#include "backends/cpu/simd/kernels/all.h"

namespace bolide::cpu::simd {
namespace {

struct Avx512 {
  using Floats [[gnu::vector_size(64)]] = float;
  using Words [[gnu::vector_size(64)]] = std::uint32_t;
  using Halves [[gnu::vector_size(32)]] = std::uint16_t;
  using Bytes [[gnu::vector_size(16)]] = std::uint8_t;
  static constexpr int kAccumulators = 2 * kMaxTileRows;
  // GCC 12 warns, wrongly, of uninitialized values in the forms without a mask.
  static constexpr __mmask16 kAllLanes = 0xffff;

  static Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
  static Floats max(Floats a, Floats b) { return _mm512_maskz_max_ps(kAllLanes, a, b); }
  static Floats load_halves(const std::byte* address) {
    return _mm512_maskz_cvtph_ps(kAllLanes, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(address)));
  }
  static Words bytes_to_words(const std::byte* address) {
    return __builtin_bit_cast(Words, _mm512_maskz_cvtepi8_epi32(kAllLanes, _mm_loadu_epi8(address)));
  }
  static Halves bytes_to_halves(const std::byte* address) {
    return __builtin_bit_cast(Halves, _mm256_cvtepi8_epi16(_mm_loadu_epi8(address)));
  }
};

// Rounds the operand to bfloat16, and takes both values of a unit in one instruction.
struct PairDots {
  using Floats = Avx512::Floats;
  using Operand = std::uint16_t;
  static constexpr DType kType = DType::bf16;
  static constexpr int kPasses = 1;

  static Floats weights(const std::byte* address, int /*pass*/) { return _mm512_loadu_ps(address); }
  static Floats add_product(Floats sum, Floats weights, const Operand* x) {
    std::int32_t pair;
    std::memcpy(&pair, x, sizeof(pair));
    return _mm512_dpbf16_ps(sum, __builtin_bit_cast(__m512bh, weights),
                            __builtin_bit_cast(__m512bh, _mm512_set1_epi32(pair)));
  }
  static void store_operand(Floats values, Operand* address) {
    const __m256bh narrow = _mm512_cvtneps_pbh(values);
    std::memcpy(address, &narrow, sizeof(narrow));
  }
};

}  // namespace
}  // namespace bolide::cpu::simd
BOLIDE_END_INSTRUCTIONS

namespace bolide::cpu::simd {

Routines avx512_routines() { return routines_for<Avx512>(); }

Routines avx512_bf16_routines() {
  Routines routines = avx512_routines();
  routines.product(DType::bf16) = Product<Avx512, PairDots>::routines();
  return routines;
}

}  // namespace bolide::cpu::simd
