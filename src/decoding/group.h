// The sampler's unit of work: four neighbouring tokens, which one load fetches and one hash bounds the noise of.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "core/portable.h"

namespace bolide {

// A token's depth is how far its logit lies below the best. This reach takes in every finite depth.
inline constexpr float kAnyDepth = FLT_MAX;

// fmaxf is a library call on the CPU.
BOLIDE_PORTABLE float higher(float a, float b) {
#ifdef __CUDA_ARCH__
  return fmaxf(a, b);
#else
  return a > b ? a : b;
#endif
}

BOLIDE_PORTABLE float lower(float a, float b) { return -higher(-a, -b); }

// Floats of at least 0 are ordered as their bits are.
BOLIDE_PORTABLE std::uint32_t bits_of(float value) {
  std::uint32_t bits;
  memcpy(&bits, &value, sizeof(bits));
  return bits;
}

BOLIDE_PORTABLE float float_of(std::uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof(value));
  return value;
}

struct Group {
  static constexpr int kTokens = 4;

  BOLIDE_PORTABLE int token(int lane) const { return number * kTokens + lane; }
  BOLIDE_PORTABLE float top() const { return higher(higher(logits[0], logits[1]), higher(logits[2], logits[3])); }

  int number;
  float logits[kTokens];  // Minus infinity for a token that is not there.
};

}  // namespace bolide
