// What the sampler is asked, and what it answers, for one row of logits.
#pragma once

#include <cstdint>

namespace bolide {

inline constexpr int kMaxAlternatives = 20;

struct Choice {
  std::int32_t row = 0;  // The step's row whose logits are used.
  // The chosen token becomes this slot's newest, which the next step can use before the host has seen it. -1: none.
  std::int32_t slot = -1;
  // If not -1, nothing is sampled and this token is scored.
  std::int32_t given = -1;
  // -1: no log-probabilities. Otherwise the token's own, and this many of the likeliest.
  std::int32_t alternatives = -1;
  float temperature = 0;  // 0 is greedy.
  float top_p = 1;
  std::int32_t top_k = 0;  // 0 keeps every token.
  // The noise depends on the seed, this position and the token, and on nothing else.
  std::int32_t position = 0;
  std::uint64_t seed = 0;
};

struct Chosen {
  // The logits held a NaN or +infinity, or no finite value.
  static constexpr std::int32_t kNotFinite = -1;

  struct Alternative {
    std::int32_t token;
    float logprob;
  };

  std::int32_t token;
  float logprob;
  Alternative alternatives[kMaxAlternatives];  // Likeliest first; no more than the vocabulary has.
};

}  // namespace bolide
