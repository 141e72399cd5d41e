// The routines for AVX-512, and the products that use its dot products of bytes and of bfloat16.
#include <immintrin.h>

#include "backends/cpu/simd/routines.h"

// The compiler emits those instructions only where they are written out, so the other routines run without them.
BOLIDE_BEGIN_INSTRUCTIONS("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512bf16,fma")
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
  static Floats min(Floats a, Floats b) { return _mm512_maskz_min_ps(kAllLanes, a, b); }
  static Floats look_up(Floats table, Words indexes) {
    return _mm512_maskz_permutexvar_ps(kAllLanes, integers(indexes), table);
  }
  static void pin(Floats& values) { asm volatile("" : "+v"(values)); }
  static Floats add_byte_dots(Floats sums, Floats weights, Words x) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(x));
    return sums;
  }
  static __m512i integers(Words words) { return __builtin_bit_cast(__m512i, words); }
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
  static constexpr int kUnitBytes = 4, kDepth = 2, kPasses = 1;
  static constexpr bool kBiased = false;

  // Every code is a bfloat16 number.
  template <Code kCode>
  struct Decoder {
    using Planes = Fields<Avx512, kCode>;
    using V = Vector<Avx512>;
    using Lanes [[gnu::vector_size(64)]] = std::uint16_t;

    static __m512i table(int first) {
      return __builtin_bit_cast(__m512i, _mm512_cvtne2ps_pbh(Planes::table(first + 16), Planes::table(first)));
    }

    [[gnu::always_inline]] Floats operator()(const std::byte* chunk, int column, int depth) const {
      if constexpr (kCode == Code::int8) {
        return V::floats_from(V::bits_of(Planes::values(Planes::at(chunk, column, depth))) >> 16 |
                              V::bits_of(Planes::values(Planes::at(chunk, column, depth + 1))));
      }
      const __m512i fields = Avx512::integers(Planes::at(chunk, column, depth, 0x10001));
      if constexpr (kCode == Code::int6) return _mm512_castsi512_ps(_mm512_permutex2var_epi16(first, fields, second));
      if constexpr (kCode != Code::fp8) return _mm512_castsi512_ps(_mm512_permutexvar_epi16(fields, first));
      // Only subnormal numbers are looked up.
      const auto lanes = __builtin_bit_cast(Lanes, fields);
      const Lanes normal = (lanes << 4 & 0x7f0) + std::uint16_t{(127 - 7) << 7};
      const __m512i size = _mm512_mask_permutexvar_epi16(
          __builtin_bit_cast(__m512i, normal), _mm512_testn_epi16_mask(fields, _mm512_set1_epi16(0x78)), fields, first);
      return __builtin_bit_cast(Floats, __builtin_bit_cast(Lanes, size) | (lanes << 8 & std::uint16_t{0x8000}));
    }

    __m512i first, second;  // The values of fields 0 to 31, and 32 to 63.
  };
  template <Code kCode>
  static Decoder<kCode> decoder() {
    return {Decoder<kCode>::table(0), Decoder<kCode>::table(32)};
  }

  static Floats to_floats(Floats sum) { return sum; }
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

Routines avx512_vnni_routines() { return vnni_routines_for<Avx512>(); }

Routines avx512_bf16_routines() {
  Routines routines = avx512_vnni_routines();
  routines.coded_bf16 = CodedProduct<Avx512, PairDots>::routines<float>();
  routines.product(DType::bf16) = Product<Avx512, PairDots>::routines();
  return routines;
}

}  // namespace bolide::cpu::simd
