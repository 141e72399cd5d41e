// What the device keeps of a sequence whose choices depend on its past: a header and four arrays, in one block.
//
// The host writes a record once, with room for some more tokens. From then on the sampler takes each row's input token
// into it, so the host need not have seen that token.
#pragma once

#include <cstdint>

#include "decoding/green_list.h"

namespace bolide {

// The settings that take one number each.
struct Rules {
  BOLIDE_PORTABLE bool counts_tokens() const { return repetition != 1 || presence != 0 || frequency != 0; }

  float repetition = 1;
  float presence = 0;
  float frequency = 0;
  std::int32_t ngram = 0;  // No run of this many tokens may repeat. 0 is off.
  float top_p_factor = 1;
  float top_p_floor = 0;
  std::int32_t top_p_reset = -1;
  std::int32_t green_steps = 0;  // See GreenList.
  float green_bias = 0;
  std::uint64_t green_key = 0;
};

// A token whose logit is changed by a bias or a penalty. A record lists it once.
struct Edit {
  static constexpr std::int32_t kUnseen = -1;

  BOLIDE_PORTABLE void see(bool is_output) { outputs = (outputs == kUnseen ? 0 : outputs) + is_output; }

  BOLIDE_PORTABLE float apply(float logit, const Rules& rules) const {
    logit += bias;
    if (outputs != kUnseen) logit = logit < 0 ? logit * rules.repetition : logit / rules.repetition;
    if (outputs > 0) logit -= rules.presence + rules.frequency * static_cast<float>(outputs);
    return logit;
  }

  std::int32_t token = 0;
  std::int32_t outputs = kUnseen;  // How often the output holds it; 0 if only the prompt does.
  float bias = 0;
  float logit = 0;  // The edited logit, during a choice.
};

// Bans `token` while the history is shorter than `until`, if it ends with the prefix.
struct Ban {
  std::int32_t token = 0;
  std::int32_t until = INT32_MAX;
  std::int32_t prefix_start = 0;
  std::int32_t prefix_length = 0;
};

struct SamplerRecord {
  BOLIDE_PORTABLE Ban* bans() { return reinterpret_cast<Ban*>(this + 1); }
  BOLIDE_PORTABLE std::int32_t* prefixes() { return reinterpret_cast<std::int32_t*>(bans() + ban_count); }
  // The prompt and the output.
  BOLIDE_PORTABLE std::int32_t* history() { return prefixes() + prefix_tokens; }
  BOLIDE_PORTABLE Edit* edits() { return reinterpret_cast<Edit*>(history() + capacity); }

  // `edit` is the index of the token's Edit, or `edit_count` if it has none.
  BOLIDE_PORTABLE void append(std::int32_t token, int edit) {
    const bool is_output = length >= prompt_length;
    history()[length++] = token;
    if (is_output) top_p_scale = token == rules.top_p_reset ? 1 : top_p_scale * rules.top_p_factor;
    if (!rules.counts_tokens() || (!is_output && rules.repetition == 1)) return;
    if (edit == edit_count) edits()[edit_count++] = {.token = token};
    edits()[edit].see(is_output);
  }

  BOLIDE_PORTABLE float decayed(float top_p) const {
    return higher(top_p * top_p_scale, lower(top_p, rules.top_p_floor));
  }

  Rules rules;
  std::int32_t prompt_length = 0;
  std::int32_t first_position = 0;  // Of the history.
  std::int32_t ban_count = 0;
  std::int32_t prefix_tokens = 0;
  std::int32_t capacity = 0;  // Of the history.
  std::int32_t length = 0;
  std::int32_t edit_count = 0;
  float top_p_scale = 1;
};

}  // namespace bolide
