// Top-k and top-p cutoffs by radix selection. All sums are integers, so their order does not matter.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/portable.h"

namespace bolide {

inline constexpr int kBinBits = 8;
inline constexpr int kBins = 1 << kBinBits;

struct Crossing {
  int bin;
  std::uint64_t remaining;  // What the bins before it leave of the goal.
};

BOLIDE_PORTABLE void walk_to_crossing(const std::uint64_t* bins, Crossing& crossing) {
  for (; crossing.bin < kBins - 1 && bins[crossing.bin] < crossing.remaining; ++crossing.bin) {
    crossing.remaining -= bins[crossing.bin];
  }
}

// exp(-depth) in fixed point. The sum over 2^23 tokens fits.
inline constexpr float kMassOfBest = 0x1p40f;
BOLIDE_PORTABLE std::uint64_t mass_at(float depth) { return static_cast<std::int64_t>(expf(-depth) * kMassOfBest); }

// Orders tokens from the best down by a 32-bit rank, linear in the logit so that the first digit already spreads them.
class Ranking {
 public:
  static constexpr std::uint32_t kLast = 0xffffffff;

  // Logits more than `reach` below the best all rank last.
  BOLIDE_PORTABLE Ranking(float best, float reach) : best_(best), scale_(0x1p32f / fmaxf(reach * 1.001f, 1e-20f)) {}

  BOLIDE_PORTABLE std::uint32_t operator()(float logit) const {
    const float rank = (best_ - logit) * scale_;
    return rank < 0x1p32f ? static_cast<std::uint32_t>(rank) : kLast;
  }

 private:
  float best_;
  float scale_;
};

// Among tokens that rank `limit` or better, the first rank at which the summed weigh(logit) reaches goal(total).
// Tokens that tie at that rank all count as within it.
template <class Team, class Weigh, class Goal>
BOLIDE_PORTABLE std::uint32_t find_cutoff(Team& team, const float* logits, int count, const Ranking& ranking,
                                          std::uint32_t limit, Weigh weigh, Goal goal) {
  std::uint32_t low = 0, high = limit;
  std::uint64_t remaining = 0;
  for (int shift = 32 - kBinBits; shift >= 0; shift -= kBinBits) {
    team.clear_bins();
    team.for_each(logits, count, [&](int, float logit) {
      const std::uint32_t rank = ranking(logit);
      if (rank - low <= high - low) team.add_to_bin(static_cast<int>((rank - low) >> shift), weigh(logit));
    });
    const Crossing crossing =
        team.find_crossing([&](std::uint64_t total) { return shift == 32 - kBinBits ? goal(total) : remaining; });
    remaining = crossing.remaining;
    low += static_cast<std::uint32_t>(crossing.bin) << shift;
    if (low > high) return high;
    const std::uint32_t bin_end = low + ((std::uint32_t{1} << shift) - 1);
    high = bin_end < high ? bin_end : high;
  }
  return high;
}

}  // namespace bolide
