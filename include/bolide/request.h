// What goes into an Engine and what comes out of it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "bolide/error.h"

namespace bolide {

using Token = std::int32_t;

struct Message {
  std::string role;
  std::string content;
  // A JSON object with further fields for the chat template, such as `name` or `tool_calls`. May be empty.
  std::string fields_json;
};

// A conversation, rendered by the checkpoint's chat template.
struct Chat {
  std::vector<Message> messages;
  // A JSON array of tool definitions. May be empty.
  std::string tools_json;
  // A JSON object with further template variables, such as `enable_thinking`. May be empty.
  std::string variables_json;
  bool add_generation_prompt = true;
};

// Text gets the tokenizer's special tokens, such as BOS. Token ids are used as they are.
using Prompt = std::variant<std::string, std::vector<Token>, Chat>;

// Unset fields follow the checkpoint's generation_config.json. If that does not ask for sampling, decoding is greedy
// unless one of these fields is set, and then the temperature defaults to 1.
struct Sampling {
  std::optional<float> temperature;   // 0 is greedy.
  std::optional<std::int64_t> top_k;  // 0 keeps every token.
  std::optional<float> top_p;         // In (0, 1].
  std::optional<std::uint64_t> seed;  // Random if unset.
};

inline constexpr int kMaxTopLogprobs = 20;

struct Request {
  Prompt prompt;
  // Unset means the room left in the context. 0 only scores the prompt.
  std::optional<std::int64_t> max_tokens;
  Sampling sampling;
  // The output ends before the first of these strings.
  std::vector<std::string> stop;
  bool ignore_eos = false;
  // Report each token's log-probability and this many of the likeliest tokens, up to kMaxTopLogprobs.
  std::optional<int> logprobs;
  // Report each token's raw logits.
  bool logits = false;
  // Report the prompt's tokens too, with log-probabilities and logits if those are asked for.
  bool echo = false;
};

struct Candidate {
  Token id = 0;
  float logprob = 0;
};

// Log-probabilities and logits are the model's own, before temperature and cutoffs. They describe the distribution
// that this token came from, so a prompt's first token has none.
struct ScoredToken {
  Token id = 0;
  std::optional<float> logprob;
  std::vector<Candidate> top;  // Likeliest first.
  std::vector<float> logits;
};

enum class FinishReason { end_of_sequence, stop_string, length, cancelled, error };

struct Usage {
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;  // Prompt tokens that came from the prefix cache.
  std::int64_t output_tokens = 0;  // An end-of-sequence token counts.
};

// What a request has produced since its last Output. Joining them all gives the whole result.
struct Output {
  // With `echo`, the first Output holds the whole prompt.
  std::vector<ScoredToken> prompt;
  std::string prompt_text;
  // An end-of-sequence token is listed here, but adds no text.
  std::vector<ScoredToken> tokens;
  // Valid UTF-8. Text that may yet become part of a character or a stop string is held back.
  std::string text;
  Usage usage;  // Totals so far.
  // Set in the last Output, and only there.
  std::optional<FinishReason> finish;
  std::optional<Error> error;  // Set if `finish` is `error`.
};

}  // namespace bolide
