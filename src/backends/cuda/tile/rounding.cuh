// Floats to 8-bit codes and back, by the hardware's conversions where it has them. Finite values get the codes that
// code_of() gives. Four codes travel in a word, the first in its lowest byte.
#pragma once

#include <cfloat>

#include "backends/cuda/tile/elements.cuh"
#include "core/format.h"

namespace bolide::cuda {

// The larger magnitude, or NaN if either is. `largest` has no sign.
BOLIDE_DEVICE float larger_magnitude(float largest, float x) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(largest) : "f"(fabsf(x)));
  return largest;
}

// The same over a warp. The bits of magnitudes are ordered as integers, with NaN last.
BOLIDE_DEVICE float largest_of_lanes(float magnitude) {
  return __uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(magnitude)));
}

// Division with the result of IEEE's, at three instructions. A product with the inverse alone would break ties the
// wrong way, and 16-bit inputs are full of ties. Zero over zero is zero.
class Divisor {
 public:
  BOLIDE_DEVICE explicit Divisor(float value) : value_(value), inverse_(fminf(1 / value, FLT_MAX)) {}

  BOLIDE_DEVICE float inverse() const { return inverse_; }
  BOLIDE_DEVICE float divide(float x) const {
    const float guess = x * inverse_;
    return fabsf(guess) <= FLT_MAX ? fmaf(fmaf(-guess, value_, x), inverse_, guess) : guess;
  }

 private:
  float value_, inverse_;
};

BOLIDE_DEVICE float scale_for_largest(Code code, float largest) {
  return code == Code::fp8 ? Divisor(reach_of(Code::fp8)).divide(largest)
                           : Divisor(reach_of(Code::int8)).divide(largest);
}

BOLIDE_DEVICE std::uint32_t nearest_codes(Code code, float4 x) {
  std::uint32_t codes;
  if (code == Code::fp8 && !kHasFloat8) {
    const auto of = [](float value) -> std::uint32_t { return code_of(Code::fp8, value); };
    codes = of(x.x) | of(x.y) << 8 | of(x.z) << 16 | of(x.w) << 24;
  } else if (code == Code::fp8) {
    asm("{.reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f32 low, %2, %1; cvt.rn.satfinite.e4m3x2.f32 high, %4, %3; "
        "mov.b32 %0, {low, high};}"
        : "=r"(codes)
        : "f"(x.x), "f"(x.y), "f"(x.z), "f"(x.w));
  } else {
    asm("{.reg .b32 high; cvt.pack.sat.s8.s32.b32 high, %4, %3, 0; cvt.pack.sat.s8.s32.b32 %0, %2, %1, high;}"
        : "=r"(codes)
        : "r"(__float2int_rn(x.x)), "r"(__float2int_rn(x.y)), "r"(__float2int_rn(x.z)), "r"(__float2int_rn(x.w)));
  }
  return codes;
}

BOLIDE_DEVICE std::uint32_t round_to_codes(Code code, float4 x, const Divisor& scale) {
  return nearest_codes(code, {scale.divide(x.x), scale.divide(x.y), scale.divide(x.z), scale.divide(x.w)});
}

// The values of a word's codes as two pairs of float16, which holds them all exactly.
BOLIDE_DEVICE uint2 codes_as_float16(Code code, std::uint32_t codes) {
  uint2 pairs;
  if (code == Code::fp8 && !kHasFloat8) {
    // Moved into a float16's fields, a code is 256 times too small.
    const auto of = [](std::uint32_t high_bytes) {
      std::uint32_t pair = (high_bytes & 0x80008000) | (high_bytes >> 1 & 0x3f803f80);
      asm("mul.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(0x5c005c00));
      return pair;
    };
    pairs = {of(__byte_perm(codes, 0, 0x1404)), of(__byte_perm(codes, 0, 0x3424))};
  } else if (code == Code::fp8) {
    asm("{.reg .b16 low, high; mov.b32 {low, high}, %2; cvt.rn.f16x2.e4m3x2 %0, low; cvt.rn.f16x2.e4m3x2 %1, high;}"
        : "=r"(pairs.x), "=r"(pairs.y)
        : "r"(codes));
  } else {
    // A byte under 0x64 is 1,024 more than the byte, and 0x6480 is 1,024 + 128.
    const std::uint32_t biased = codes ^ 0x80808080;
    asm("sub.f16x2 %0, %1, %2;" : "=r"(pairs.x) : "r"(__byte_perm(biased, 0x64, 0x4140)), "r"(0x64806480));
    asm("sub.f16x2 %0, %1, %2;" : "=r"(pairs.y) : "r"(__byte_perm(biased, 0x64, 0x4342)), "r"(0x64806480));
  }
  return pairs;
}

BOLIDE_DEVICE float4 codes_as_floats(Code code, std::uint32_t codes) {
  const uint2 pairs = codes_as_float16(code, codes);
  return Quad<Float16>{{pairs.x, pairs.y}}.floats();
}

}  // namespace bolide::cuda
