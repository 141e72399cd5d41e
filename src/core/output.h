// Puts the Outputs of one choice together.
#pragma once

#include <algorithm>
#include <iterator>
#include <utility>

#include "bolide/request.h"

namespace bolide {

// `part` is the choice's next Output, and holds no error.
inline void join_output(Output& whole, Output&& part) {
  std::ranges::move(part.prompt, std::back_inserter(whole.prompt));
  std::ranges::move(part.tokens, std::back_inserter(whole.tokens));
  std::ranges::move(part.events, std::back_inserter(whole.events));
  whole.prompt_text += part.prompt_text;
  whole.text += part.text;
  whole.usage = part.usage;
  whole.stats = part.stats;
  whole.finish = part.finish;
  whole.stop = std::move(part.stop);
  whole.choice = part.choice;
  whole.open_choices = part.open_choices;
  whole.score = part.score;
  whole.seed = part.seed;
}

}  // namespace bolide
