// The tokens that a watermark favours after a given token (Kirchenbauer and others, 2023). Each is green with the same
// chance, by a hash of the key and both tokens. Marked texts outlive releases, so this function must never change.
#pragma once

#include <cmath>
#include <cstdint>

#include "decoding/noise.h"

namespace bolide {

class GreenList {
 public:
  // The green share is counted in steps of 1 / kSteps.
  static constexpr int kSteps = 256;
  static int steps_of(float share) { return static_cast<int>(std::lround(share * kSteps)); }

  // Sampling has no negative positions, so a seed that equals the key gives unrelated noise.
  BOLIDE_PORTABLE GreenList(std::uint64_t key, int steps, int previous_token)
      : hash_(key, ~previous_token), steps_(steps) {}

  BOLIDE_PORTABLE bool is_empty() const { return steps_ == 0; }
  BOLIDE_PORTABLE bool holds(int group, int lane) const { return (hash_.bits(group) >> 8 * lane) % kSteps < steps_; }
  BOLIDE_PORTABLE bool holds(int token) const { return holds(token / Group::kTokens, token % Group::kTokens); }

 private:
  Noise hash_;
  std::uint32_t steps_;
};

}  // namespace bolide
