// What goes into an Engine and what comes out of it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "bolide/error.h"
#include "bolide/reply.h"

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
  // The answer continues the last message instead of following it. This overrides `add_generation_prompt`.
  bool continue_final_message = false;
};

// Text gets the tokenizer's special tokens, such as BOS. Token ids are used as they are.
using Prompt = std::variant<std::string, std::vector<Token>, Chat>;

// After each token top_p is multiplied by `factor`, down to `floor`. The `reset` token restores its first value.
struct TopPDecay {
  float factor = 1;     // In (0, 1].
  float floor = 1e-6f;  // In (0, 1].
  std::optional<Token> reset;
};

struct TokenBias {
  Token id = 0;
  float bias = 0;  // Added to the token's logit. Minus infinity bans it.
};

// Favours a "green" share of the vocabulary, which is drawn anew from the key and the previous token.
struct Watermark {
  std::uint64_t key = 15485863;
  float gamma = 0.5f;  // The green share, in (0, 1).
  float delta = 2;     // Added to green logits.
};

// Unset fields follow the checkpoint's generation_config.json. If that does not ask for sampling, decoding is greedy
// unless one of the first group is set, and then the temperature defaults to 1.
struct Sampling {
  std::optional<float> temperature;   // 0 is greedy.
  std::optional<std::int64_t> top_k;  // 0 keeps every token.
  std::optional<float> top_p;         // In (0, 1].
  std::optional<std::uint64_t> seed;  // Random if unset.
  std::optional<float> min_p;         // In [0, 1]: drops tokens below this share of the highest probability.
  std::optional<float> typical_p;     // In (0, 1].
  std::optional<TopPDecay> top_p_decay;

  // These apply to greedy decoding too.
  std::optional<float> repetition_penalty;  // Above 0; 1 is neutral. For tokens of the prompt and of the output.
  float presence_penalty = 0;               // Subtracted once from a token that the output holds.
  float frequency_penalty = 0;              // Subtracted for each time that the output holds a token.
  std::vector<TokenBias> logit_bias;
  std::optional<std::int64_t> min_tokens;  // End-of-sequence tokens are banned until the output has this many.
  std::optional<std::int64_t> no_repeat_ngram_size;  // No run of this many tokens repeats, prompt included. 0 is off.
  // The last token of each is banned wherever it would complete the sequence.
  std::vector<std::vector<Token>> banned_sequences;
  // Each is banned as the sequences that it tokenizes to, with and without a space before it.
  std::vector<std::string> banned_words;
  std::optional<Watermark> watermark;
};

// Unset fields follow generation_config.json, and then transformers' defaults.
struct BeamSearch {
  // When a search that has `width` finished beams ends: transformers' early_stopping of False, True and "never".
  enum class Stopping { when_unlikely_to_improve, at_once, when_unable_to_improve };

  std::optional<int> width;             // 1 is no search.
  std::optional<float> length_penalty;  // A score is the summed log-probability over the length to this power.
  std::optional<Stopping> stopping;
  float diversity = 0;
};

// Structured output: only tokens that keep the text within the format are chosen.
struct OutputFormat {
  enum class Kind { json, json_schema, regex, choice, ebnf };

  Kind kind = Kind::json;
  std::string source;                // The schema, the expression or the grammar.
  std::vector<std::string> choices;  // For `choice`.
  // If not empty, the output is free until it has spelled this text, such as "</think>", and the format holds after it.
  std::string after;
  std::vector<OutputFormat> parts;  // For `ebnf`: what the grammar may use as the rules part_0, part_1 and so on.
};

// Endless context: a token attends to the sequence's first `sinks` tokens and to at most its last `window` ones. The
// oldest of those go 64 at a time. An unset `max_tokens` is then the model's context.
struct RollingWindow {
  std::int64_t window = 0;  // 0 turns the engine's own rolling window off.
  std::int64_t sinks = 4;
};

// May change the model's logits for the next token, before any of `Sampling` applies. `tokens` are the prompt and the
// output so far. It runs in the engine's step loop, so every request waits for it. If it throws, its request fails.
using LogitsCallback = std::function<void(std::span<const Token> tokens, std::span<float> logits)>;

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
  // The output ends before the first of these runs of tokens, as it does before a stop string.
  std::vector<std::vector<Token>> stop_sequences;
  LogitsCallback on_logits;
  // Only the prompt's last tokens are kept, this many at most.
  std::optional<std::int64_t> truncate;
  bool add_special_tokens = true;   // To a prompt that is text.
  bool skip_special_tokens = true;  // In the output's text.
  bool include_stop = false;        // The text ends after the stop string or sequence instead of before it.

  // The number of choices: independent samples, or the best beams. They share the prompt's pages.
  int n = 1;
  // Sample this many, and keep the `n` with the highest mean log-probability.
  std::optional<int> best_of;
  BeamSearch beams;

  std::optional<OutputFormat> format;
  // The name of a LoRA adapter or a soft prompt that the engine has loaded. Empty for the base model.
  std::string adapter;
  // Unset follows the engine's options.
  std::optional<RollingWindow> rolling_window;
  // Requests share cached prefixes only if their salts are equal.
  std::string cache_salt;
  // For a Chat: takes the answer apart into Output::events. Output::text and stop strings then see only its content.
  std::optional<ReplyOptions> reply;

  // A higher priority is served first, and takes the place of a lower one in a full queue or a full KV cache.
  int priority = 0;
  // In seconds from its submission. Then the request ends as `timed_out`, with the output that it has. Within a
  // priority, the request with the nearest deadline begins first.
  std::optional<double> time_limit;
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

enum class FinishReason { end_of_sequence, stop_string, length, cancelled, error, timed_out };

struct Usage {
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;     // Prompt tokens that came from the prefix cache.
  std::int64_t output_tokens = 0;     // An end-of-sequence token counts.
  std::int64_t reasoning_tokens = 0;  // Among the output tokens, with Request::reply.
};

// Times count from the request's submission.
struct RequestStats {
  double queue_seconds = 0;        // Until it began, or ended without beginning.
  double first_token_seconds = 0;  // 0 if it has none.
  int preemptions = 0;
  int restored_tokens = 0;  // Whose KV came back from the host cache.
};

// What one choice of a request has produced since its last Output. Joining them all gives the whole choice.
//
// The Outputs of a request's `n` choices interleave. Each choice ends with exactly one Output that has `finish` set,
// even if the request fails or is cancelled. With `best_of` or beams nothing comes until the search is over, and then
// each choice comes whole, the best first.
struct Output {
  // Whether the request ends with this Output.
  bool is_last() const { return finish && open_choices == 0; }

  // With `echo`, a choice's first Output holds the whole prompt.
  std::vector<ScoredToken> prompt;
  std::string prompt_text;
  // An end-of-sequence token is listed here, but adds no text.
  std::vector<ScoredToken> tokens;
  // Valid UTF-8. Text that may yet become part of a character or a stop string is held back.
  std::string text;
  Usage usage;  // This choice's totals so far.
  RequestStats stats;
  // Set in a choice's last Output, and only there.
  std::optional<FinishReason> finish;
  std::optional<Error> error;  // Set if `finish` is `error`.
  // If `finish` is `stop_string`: that string, or the text of the stop sequence.
  std::string stop;
  int choice = 0;              // From 0 to n - 1.
  int open_choices = 0;        // Set with `finish`: how many other choices have yet to finish.
  std::optional<float> score;  // Set with `finish`: a beam's score, or with `best_of` the mean log-probability.
  // Set with `finish` if the choice was sampled: the seed that repeats it.
  std::optional<std::uint64_t> seed;
  std::vector<ReplyEvent> events;  // With Request::reply.
};

}  // namespace bolide
