// Gumbel noise as a pure function of seed, position and token: the argmax of logit / temperature plus this noise is a
// sample of the softmax, whichever threads compute it and whatever else is in the batch.
//
// Gumbel noise is minus the logarithm of an exponential variate. The least of four such variates is a quarter of one,
// at a uniform place, and the others exceed it by fresh variates. Drawn in that order, one hash bounds a whole group.
#pragma once

#include <cmath>
#include <cstdint>

#include "decoding/group.h"

namespace bolide {

class Noise {
 public:
  BOLIDE_PORTABLE Noise(std::uint64_t seed, int position) : key_(scramble(scramble(seed) + position)) {}

  BOLIDE_PORTABLE std::uint32_t bits(int index) const {
    return mix(mix(index + static_cast<std::uint32_t>(key_)) ^ static_cast<std::uint32_t>(key_ >> 32));
  }

  BOLIDE_PORTABLE float gumbel(int token) const {
    const std::uint32_t shared = bits(token / Group::kTokens);
    const float least = exponential(shared | (Group::kTokens - 1)) / Group::kTokens;
    const bool is_least = (shared ^ token) % Group::kTokens == 0;
    return -logf(is_least ? least : least + exponential(bits(~token)));
  }

  // No less than the noise of any token of the group, and far cheaper.
  BOLIDE_PORTABLE float bound(int group) const {
#ifdef __CUDA_ARCH__
    const int zeros = __clz(bits(group) | 1);
#else
    const int zeros = __builtin_clz(bits(group) | 1);
#endif
    return static_cast<float>(zeros) * 0.6932f + 2.09f;
  }

 private:
  // Small bits give large noise, where a float resolves them best.
  BOLIDE_PORTABLE static float exponential(std::uint32_t bits) {
    return -log1pf(-lower((static_cast<float>(bits) + 0.5f) * 0x1p-32f, 1 - 0x1p-24f));
  }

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
