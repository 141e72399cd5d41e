// Sums of probability and cutoffs by radix selection. A group's tokens are added in a fixed order and groups as
// integers, so no result depends on how a team shares out the row.
#pragma once

#include <cmath>
#include <cstdint>

#include "decoding/row.h"

namespace bolide::sampling {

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

// Masses are in fixed point, with this for the likeliest token. The sum over 2^23 tokens fits.
inline constexpr float kMassOfBest = 0x1p40f;
// Deeper than this many temperatures, a token's mass is 0.
inline constexpr float kDepthOfNoMass = 28;

BOLIDE_PORTABLE std::uint64_t mass_of(float share) { return static_cast<std::int64_t>(share * kMassOfBest); }

// A token's probability over the likeliest one's.
BOLIDE_PORTABLE float share_at(float depth) {
#ifdef __CUDA_ARCH__
  // __expf would take care of results that are too small to count here.
  float share;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(share) : "f"(depth * -1.44269504f));
  return share;
#else
  return expf(-depth);
#endif
}

struct Masses {
  std::uint64_t total = 0;
  std::uint64_t weighted = 0;
};

// The mass of the tokens no deeper than `reach`, and the same with each token's multiplied by weight(depth).
template <class Team, class Weight>
BOLIDE_PORTABLE Masses sum_masses(const Row<Team>& row, float reach, float temperature, Weight weight) {
  const float sharpness = 1 / temperature;
  reach = lower(reach, kDepthOfNoMass * temperature);
  Masses masses;
  row.for_groups(reach, [&](int, const Group& group) {
    float total = 0, weighted = 0;
    for (const float logit : group.logits) {
      const float depth = row.depth(logit);
      if (depth > reach) continue;
      const float share = share_at(depth * sharpness);
      total += share;
      weighted = fmaf(share, weight(depth), weighted);
    }
    masses.total += mass_of(total);
    masses.weighted += mass_of(weighted);
  });
  return row.team().reduce(masses,
                           [](Masses a, Masses b) { return Masses{a.total + b.total, a.weighted + b.weighted}; });
}

// Makes a shortlist that holds the row's `count` likeliest tokens, and returns a depth that takes them all in. The
// threads' own best tokens are usually enough to tell that depth, and then most threads read nothing.
template <class Team>
BOLIDE_PORTABLE float narrow_to_likeliest(Row<Team>& row, int count) {
  // 16 bins for each power of two, from a depth of 2^-8.
  constexpr int kShift = 19, kFirst = (127 - 8) << 4;
  Team& team = row.team();
  const auto add = [&](float depth) {
    const int bin = static_cast<int>(bits_of(depth) >> kShift) - kFirst;
    if (bin < kBins) team.add_to_bin(bin < 0 ? 0 : bin, 1);
  };
  const auto find_bin = [&] { return team.find_crossing([&](std::uint64_t) { return std::uint64_t(count); }).bin; };
  team.clear_bins();
  add(row.own_depth());
  int bin = find_bin();
  if (bin == kBins - 1) {
    team.clear_bins();
    row.for_all([&](int, const Group& group) { add(row.depth(group.top())); });
    bin = find_bin();
  }
  if (bin == kBins - 1) return INFINITY;
  const float reach = float_of((kFirst + bin + 1) << kShift);
  row.narrow(reach);
  return reach;
}

// What tokens are ordered by and what is summed of them, until which goal.
struct Selection {
  BOLIDE_PORTABLE float key(float depth) const { return fabsf(depth - centre); }

  float reach = kAnyDepth;  // Deeper tokens take no part.
  float centre = 0;
  int count = 0;    // If not 0, this many tokens are wanted.
  float share = 1;  // Otherwise this share of the mass.
  float temperature = 1;
};

// The least key at which the goal is reached. Tokens that tie at that key all count as within it.
template <class Team>
BOLIDE_PORTABLE float find_cutoff(const Row<Team>& row, const Selection& selection) {
  Team& team = row.team();
  const float sharpness = 1 / selection.temperature;
  std::uint32_t low = 0, high = bits_of(kAnyDepth);
  std::uint64_t remaining = 0;
  for (int shift = 32 - kBinBits; shift >= 0; shift -= kBinBits) {
    team.clear_bins();
    const float reach = selection.centre == 0 ? lower(selection.reach, float_of(high)) : selection.reach;
    row.for_groups(reach, [&](int, const Group& group) {
      for (const float logit : group.logits) {
        const float depth = row.depth(logit);
        const std::uint32_t offset = bits_of(selection.key(depth)) - low;
        if (depth > reach || offset > high - low) continue;
        team.add_to_bin(static_cast<int>(offset >> shift), selection.count ? 1 : mass_of(share_at(depth * sharpness)));
      }
    });
    const Crossing crossing = team.find_crossing([&](std::uint64_t total) -> std::uint64_t {
      if (shift < 32 - kBinBits) return remaining;
      if (selection.count) return selection.count;
      return static_cast<std::uint64_t>(static_cast<double>(total) * selection.share) + 1;
    });
    remaining = crossing.remaining;
    low += static_cast<std::uint32_t>(crossing.bin) << shift;
    if (low > high) break;
    const std::uint32_t bin_end = low + ((std::uint32_t{1} << shift) - 1);
    high = bin_end < high ? bin_end : high;
  }
  return float_of(high);
}

}  // namespace bolide::sampling
