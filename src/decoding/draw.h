// Drawing a token: the Gumbel argmax among those that top-k, top-p, min-p and typical-p keep, in that order.
//
// The first three keep all tokens down to some depth, so the argmax of the whole row is tried first. If it is kept, it
// is also the argmax of those kept. If not, everything from its depth down is dropped and the rest is tried. Top-p thus
// takes one sum for each try, and no cutoff.
#pragma once

#include <cmath>
#include <cstdint>

#include "decoding/choice.h"
#include "decoding/cutoff.h"
#include "decoding/noise.h"
#include "decoding/search.h"

namespace bolide::sampling {

// Scores the tokens that are still kept by their logits plus noise.
struct Lottery {
  BOLIDE_PORTABLE bool keeps(float logit) const {
    const float depth = best - logit;
    return depth <= reach && fabsf(depth - centre) <= spread;
  }
  BOLIDE_PORTABLE float bound_from(int group, float top) const { return top + temperature * noise.bound(group); }
  BOLIDE_PORTABLE float bound(const Group& group) const {
    float top = -INFINITY;
    for (const float logit : group.logits) top = keeps(logit) ? higher(top, logit) : top;
    return bound_from(group.number, top);
  }
  BOLIDE_PORTABLE float score(int token, float logit) const {
    return keeps(logit) ? fmaf(temperature, noise.gumbel(token), logit) : -INFINITY;
  }

  Noise noise;
  float temperature;
  float best = 0;
  float reach = kAnyDepth;
  // Typical-p keeps the depths within `spread` of `centre`.
  float centre = 0;
  float spread = kAnyDepth;
};

template <class Team>
BOLIDE_PORTABLE Bounds gather_bounds(const Row<Team>& row, const Lottery& lottery) {
  Bounds bounds;
  row.for_groups(lottery.reach, [&](int index, const Group& group) { bounds.add(index, lottery.bound(group)); });
  return bounds;
}

template <class Team>
BOLIDE_PORTABLE float top_k_reach(Row<Team>& row, int top_k) {
  if (top_k <= 0 || top_k >= row.vocabulary()) return kAnyDepth;
  const float reach = lower(narrow_to_likeliest(row, top_k), kAnyDepth);
  return lower(reach, find_cutoff(row, {.reach = reach, .count = top_k}));
}

// A token's surprise differs from the entropy as its depth does from the mean depth.
template <class Team>
BOLIDE_PORTABLE void keep_typical(const Row<Team>& row, float typical_p, Lottery& lottery) {
  const float temperature = lottery.temperature, sharpness = 1 / temperature;
  const Masses masses = sum_masses(row, lottery.reach, temperature, [&](float depth) { return depth * sharpness; });
  lottery.centre =
      static_cast<float>(temperature * static_cast<double>(masses.weighted) / static_cast<double>(masses.total));
  lottery.spread = find_cutoff(
      row, {.reach = lottery.reach, .centre = lottery.centre, .share = typical_p, .temperature = temperature});
}

// `bounds` are the lottery's, from the survey of the row.
template <class Team>
BOLIDE_PORTABLE std::int32_t draw(Row<Team>& row, const Choice& choice, float top_p, Lottery lottery, Bounds bounds) {
  const float temperature = lottery.temperature;
  float top_p_reach = kAnyDepth;  // What top-p takes its share of.
  std::uint64_t total = 0;
  for (bool is_first = true;; is_first = false) {
    const Leader winner = settle(row, bounds, lottery);
    const float depth = row.depth(winner.logit);
    const bool needs_typical = is_first && choice.typical_p < 1;
    if (depth == 0 && !needs_typical) return winner.token;

    if (is_first) {
      lottery.reach = top_p_reach = top_k_reach(row, choice.top_k);
      if (choice.min_p > 0) lottery.reach = lower(lottery.reach, temperature * fabsf(logf(choice.min_p)));
    }
    if (needs_typical) {
      if (top_p < 1) {
        const Selection nucleus{.reach = top_p_reach, .share = top_p, .temperature = temperature};
        lottery.reach = lower(lottery.reach, find_cutoff(row, nucleus));
      }
      top_p = 1;
      keep_typical(row, choice.typical_p, lottery);
    }
    if (lottery.keeps(winner.logit)) {
      if (top_p >= 1) return winner.token;
      const Masses masses = sum_masses(row, total ? depth : top_p_reach, temperature,
                                       [&](float other) { return other < depth ? 1.0f : 0.0f; });
      if (total == 0) total = masses.total;
      if (static_cast<double>(masses.weighted) < static_cast<double>(total) * top_p) return winner.token;
      lottery.reach = float_of(bits_of(depth) - 1);
      // The bounds still hold, unless the shortlist has dealt the groups out anew.
      if (!row.is_narrowed()) continue;
    }
    bounds = gather_bounds(row, lottery);
  }
}

}  // namespace bolide::sampling
