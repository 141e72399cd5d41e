// The activation functions, for every back end's scalar code.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/portable.h"

namespace bolide {

enum class Activation : std::uint8_t { none, silu, gelu, gelu_tanh, relu };

BOLIDE_PORTABLE float times_sigmoid(float x, float of) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %1; add.f32 %0, %0, 1.0; rcp.approx.ftz.f32 %0, %0;" : "=f"(of) : "f"(of * -1.44269504f));
  return x * of;
#else
  return x / (1 + expf(-of));
#endif
}

BOLIDE_PORTABLE float activate(Activation activation, float x) {
  switch (activation) {
    case Activation::none: break;
    case Activation::silu: return times_sigmoid(x, x);
    case Activation::gelu: return 0.5f * x * (1 + erff(x * 0.70710678f));
    case Activation::gelu_tanh: return times_sigmoid(x, 1.59576912f * (x + 0.044715f * x * x * x));
    case Activation::relu: return x < 0 ? 0 : x;
  }
  return x;
}

}  // namespace bolide
