// The Sample op for one choice, on any Team.
#pragma once

#include <cstdint>

#include "decoding/sample.h"
#include "ops/step.h"

namespace bolide {

template <class Team>
BOLIDE_PORTABLE void answer_choice(Team& team, const Step& step, int output, const float* logits, int vocabulary,
                                   std::int32_t* newest_tokens, Chosen* chosen) {
  const Choice& choice = step.choices()[output];
  std::int32_t input = choice.record ? step.tokens()[choice.row] : 0;
  if (input == kNewestToken) input = newest_tokens[step.span_of(choice.row).slot];
  const std::int32_t token =
      choose(team, logits + std::int64_t{output} * vocabulary, vocabulary, choice, input, chosen[output]);
  if (!team.is_leader()) return;
  chosen[output].token = token;
  if (choice.slot >= 0) newest_tokens[choice.slot] = token < 0 ? 0 : token;
}

}  // namespace bolide
