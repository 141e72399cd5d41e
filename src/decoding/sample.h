// Choosing a token from one row of logits, on any Team (see serial_team.h). The order is the watermark and biases,
// penalties, bans and the mask (overlay.h), then temperature and the cutoffs (draw.h).
#pragma once

#include <cmath>
#include <cstdint>

#include "decoding/choice.h"
#include "decoding/cutoff.h"
#include "decoding/draw.h"
#include "decoding/overlay.h"
#include "decoding/search.h"

namespace bolide {
namespace sampling {

// Turns logits into log-probabilities.
struct Normalizer {
  BOLIDE_PORTABLE float operator()(float logit) const { return logit - best - log_total; }

  float best = 0;
  float log_total = 0;
};

// The row has been surveyed, and is good for nothing else afterwards.
template <class Team>
BOLIDE_PORTABLE void list_alternatives(Row<Team>& row, int count, Leader last, Normalizer normalize, Chosen& chosen) {
  const float reach = count > 1 ? narrow_to_likeliest(row, count) : 0;
  for (int rank = 0; rank < count && rank < row.vocabulary(); ++rank) {
    if (rank > 0) {
      Leader next;
      row.for_groups(reach, [&](int, const Group& group) {
        for (int lane = 0; lane < Group::kTokens; ++lane) {
          const Leader candidate{group.logits[lane], group.token(lane)};
          if (candidate.beats(next) && last.beats(candidate) && candidate.token < row.vocabulary()) next = candidate;
        }
      });
      last = best_of(row.team(), next);
    }
    if (row.team().is_leader()) chosen.alternatives[rank] = {last.token, normalize(last.score)};
  }
}

}  // namespace sampling

// Returns the token, or why there is none. `previous_token` is the input of the choice's row. The team's leader writes
// the log-probabilities into `chosen`. A choice that `edits_logprobs` is greedy and asks for alternatives.
template <class Team>
BOLIDE_PORTABLE std::int32_t choose(Team& team, const float* logits, int vocabulary, const Choice& choice,
                                    std::int32_t previous_token, Chosen& chosen) {
  using namespace sampling;
  // Outside of these, arithmetic with the temperature could overflow, and the outcome no longer changes.
  constexpr float kLowestTemperature = 1e-20f, kHighestTemperature = 1e20f;
  const bool is_greedy = choice.temperature < kLowestTemperature || choice.top_k == 1;
  const bool is_edited = choice.record || choice.allowed;

  std::int32_t token = choice.given;
  Normalizer normalize;
  if (choice.alternatives >= 0 || token >= 0) {
    Row row(team, logits, vocabulary);
    const Leader best = find_likeliest(row);
    if (!(fabsf(best.score) < INFINITY)) return Chosen::kNotFinite;
    const std::uint64_t total = sum_masses(row, kAnyDepth, 1, [](float) { return 0.0f; }).total;
    normalize = {best.score, logf(static_cast<float>(total) / kMassOfBest)};
    if (!choice.edits_logprobs || !is_edited) list_alternatives(row, choice.alternatives, best, normalize, chosen);
    if (token < 0 && is_greedy && !is_edited) token = best.token;
  }
  if (token < 0) {
    const float origin = choice.edits_logprobs ? normalize.best + normalize.log_total : 0;
    Row row(team, logits, vocabulary, make_overlay(team, logits, vocabulary, choice, previous_token, origin));
    Lottery lottery{Noise(choice.seed, choice.position), lower(choice.temperature, kHighestTemperature)};
    Bounds bounds;
    const Leader best = is_greedy ? find_likeliest(row) : survey(row, [&](int index, const Group& group) {
      bounds.add(index, lottery.bound_from(group.number, group.top()));
    });
    if (!(fabsf(best.score) < INFINITY)) return is_edited && best.score < 0 ? Chosen::kAllBanned : Chosen::kNotFinite;
    lottery.best = best.score;
    const float top_p = choice.record ? choice.record->decayed(choice.top_p) : choice.top_p;
    token = is_greedy ? best.token : draw(row, choice, top_p, lottery, bounds);
    if (choice.edits_logprobs && is_edited) list_alternatives(row, choice.alternatives, best, normalize, chosen);
  }
  if (choice.alternatives >= 0 && team.is_leader()) chosen.logprob = normalize(logits[token]);
  return token;
}

}  // namespace bolide
