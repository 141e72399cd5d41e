// Gumbel noise as a pure function of seed, position and token: the argmax of logit / temperature plus this noise is a
// sample of the softmax, whichever threads compute it and whatever else is in the batch.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/portable.h"

namespace bolide {

class Noise {
 public:
  // The noise of two tokens never differs by this much, so a token that is further behind cannot win.
  static constexpr float kSpread = 32;

  BOLIDE_PORTABLE Noise(std::uint64_t seed, int position) : key_(scramble(scramble(seed) + position)) {}

  BOLIDE_PORTABLE std::uint32_t bits(int token) const {
    return mix(mix(token + static_cast<std::uint32_t>(key_)) ^ static_cast<std::uint32_t>(key_ >> 32));
  }

  // Small bits give large noise, where a float resolves them best.
  BOLIDE_PORTABLE static float gumbel(std::uint32_t bits) {
    return -logf(-log1pf(-fminf((static_cast<float>(bits) + 0.5f) * 0x1p-32f, 1 - 0x1p-24f)));
  }

  // No less than gumbel(bits), and far cheaper.
  BOLIDE_PORTABLE static float bound(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
    const int zeros = __clz(bits);
#else
    const int zeros = bits ? __builtin_clz(bits) : 32;
#endif
    return static_cast<float>(zeros + 1) * 0.6932f + 0.01f;
  }

 private:
  // The finalizers of SplitMix64 and of MurmurHash3.
  BOLIDE_PORTABLE static std::uint64_t scramble(std::uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }
  BOLIDE_PORTABLE static std::uint32_t mix(std::uint32_t x) {
    x = (x ^ (x >> 16)) * 0x85ebca6b;
    x = (x ^ (x >> 13)) * 0xc2b2ae35;
    return x ^ (x >> 16);
  }

  std::uint64_t key_;
};

}  // namespace bolide
