// Choosing a token from one row of logits, on any Team (see serial_team.h). The order is temperature, top-k, top-p on
// the renormalised rest with the boundary token kept whole, then a Gumbel argmax. Ties go to the lower token.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/portable.h"
#include "decoding/choice.h"
#include "decoding/cutoff.h"
#include "decoding/noise.h"

namespace bolide {
namespace sampling {

struct Leader {
  float score = -INFINITY;
  std::int32_t token = INT32_MAX;

  BOLIDE_PORTABLE bool beats(const Leader& other) const {
    return score > other.score || (score == other.score && token < other.token);
  }
};

template <class Team>
BOLIDE_PORTABLE Leader best_of(Team& team, Leader own) {
  return team.reduce(own, [](Leader a, Leader b) { return a.beats(b) ? a : b; });
}

// A NaN counts as +infinity, so that one test of the winner finds both.
template <class Team>
BOLIDE_PORTABLE Leader likeliest(Team& team, const float* logits, int count) {
  Leader best;
  team.for_each(logits, count, [&](int token, float logit) {
    if (logit < best.score) return;
    const Leader candidate{logit >= best.score ? logit : INFINITY, token};
    if (candidate.beats(best)) best = candidate;
  });
  return best_of(team, best);
}

// The lowest logit that top-k and top-p keep, as a rank.
template <class Team>
BOLIDE_PORTABLE std::uint32_t last_kept_rank(Team& team, const float* logits, int count, const Choice& choice,
                                             float best, const Ranking& ranking) {
  std::uint32_t limit = Ranking::kLast;
  if (choice.top_k > 0 && choice.top_k < count) {
    limit = find_cutoff(
        team, logits, count, ranking, limit, [](float) { return std::uint64_t{1}; },
        [&](std::uint64_t) { return static_cast<std::uint64_t>(choice.top_k); });
  }
  if (choice.top_p < 1) {
    const float sharpness = 1 / choice.temperature;
    limit = find_cutoff(
        team, logits, count, ranking, limit, [&](float logit) { return mass_at((best - logit) * sharpness); },
        [&](std::uint64_t total) { return static_cast<std::uint64_t>(static_cast<double>(total) * choice.top_p) + 1; });
  }
  return limit;
}

template <class Team>
BOLIDE_PORTABLE std::int32_t draw(Team& team, const float* logits, int count, const Choice& choice, Leader best) {
  float reach = Noise::kSpread * choice.temperature;
  const bool has_cutoff = choice.top_k > 0 || choice.top_p < 1;
  if (has_cutoff && choice.temperature > 2) {
    // Ranks would be too coarse if they spanned all that so high a temperature reaches.
    float lowest = best.score;
    team.for_each(logits, count,
                  [&](int, float logit) { lowest = logit > -INFINITY && logit < lowest ? logit : lowest; });
    reach = fminf(reach, best.score - team.reduce(lowest, [](float a, float b) { return fminf(a, b); }));
  }
  const Ranking ranking(best.score, reach);
  const std::uint32_t limit = last_kept_rank(team, logits, count, choice, best.score, ranking);

  const Noise noise(choice.seed, choice.position);
  const float sharpness = 1 / choice.temperature;
  Leader winner{Noise::gumbel(noise.bits(best.token)), best.token};
  team.for_each(logits, count, [&](int token, float logit) {
    if (has_cutoff && ranking(logit) > limit) return;
    const float score = (logit - best.score) * sharpness;
    const std::uint32_t bits = noise.bits(token);
    if (score + Noise::bound(bits) < winner.score) return;
    const Leader candidate{score + Noise::gumbel(bits), token};
    if (candidate.beats(winner)) winner = candidate;
  });
  return best_of(team, winner).token;
}

template <class Team>
BOLIDE_PORTABLE void score(Team& team, const float* logits, int count, int alternatives, Leader best, int token,
                           Chosen& chosen) {
  std::uint64_t mass = 0;
  team.for_each(logits, count, [&](int, float logit) { mass += mass_at(best.score - logit); });
  mass = team.reduce(mass, [](std::uint64_t a, std::uint64_t b) { return a + b; });
  const float log_total = logf(static_cast<float>(mass) / kMassOfBest);
  if (team.is_leader()) chosen.logprob = logits[token] - best.score - log_total;

  Leader last = best;
  for (int i = 0; i < alternatives && i < count; ++i) {
    if (i > 0) {
      Leader next;
      team.for_each(logits, count, [&](int other, float logit) {
        const Leader candidate{logit, other};
        if (candidate.beats(next) && last.beats(candidate)) next = candidate;
      });
      last = best_of(team, next);
    }
    if (team.is_leader()) chosen.alternatives[i] = {last.token, last.score - best.score - log_total};
  }
}

}  // namespace sampling

// Only the team's leader writes `chosen`.
template <class Team>
BOLIDE_PORTABLE void choose(Team& team, const float* logits, int vocabulary, const Choice& choice, Chosen& chosen) {
  // Below this, dividing by the temperature could overflow, and the likeliest token wins anyway.
  constexpr float kLowestTemperature = 1e-20f;
  const sampling::Leader best = sampling::likeliest(team, logits, vocabulary);
  std::int32_t token = Chosen::kNotFinite;
  if (fabsf(best.score) < INFINITY) {
    const bool greedy = choice.temperature < kLowestTemperature || choice.top_k == 1;
    token = choice.given >= 0 ? choice.given
            : greedy          ? best.token
                              : sampling::draw(team, logits, vocabulary, choice, best);
    if (choice.alternatives >= 0) sampling::score(team, logits, vocabulary, choice.alternatives, best, token, chosen);
  }
  if (team.is_leader()) chosen.token = token;
}

}  // namespace bolide
