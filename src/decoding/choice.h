// What the sampler is asked, and what it answers, for one row of logits.
#pragma once

#include <cstdint>

namespace bolide {

inline constexpr int kMaxAlternatives = 20;

struct SamplerRecord;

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
  float min_p = 0;
  float typical_p = 1;
  // The sequence's penalties, bans and history, in device memory. Null if it has none.
  SamplerRecord* record = nullptr;
  // If not null, token t may be chosen only if bit t % 32 of word t / 32 is set. The device reads each word once.
  const std::uint32_t* allowed = nullptr;
  // As beam search wants it: the record and the mask apply to log-probabilities instead of logits, and the
  // alternatives are the best of the result.
  bool edits_logprobs = false;
};

struct Chosen {
  // The logits held a NaN or +infinity, or no finite value.
  static constexpr std::int32_t kNotFinite = -1;
  // Bans and the mask left no token.
  static constexpr std::int32_t kAllBanned = -2;

  struct Alternative {
    std::int32_t token;
    float logprob;
  };

  std::int32_t token;
  float logprob;
  Alternative alternatives[kMaxAlternatives];  // Likeliest first; no more than the vocabulary has.
};

}  // namespace bolide
