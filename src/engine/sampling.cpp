#include "engine/sampling.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "core/error.h"

namespace bolide {
namespace {

// Dividing by less could overflow, and would change nothing but exact ties.
constexpr float kLowestTemperature = 1e-5f;
// These keep an edited logit finite.
constexpr double kLargestBias = 1e6, kLargestPenalty = 1000;
constexpr std::int64_t kMaxBiases = 16384, kMaxBannedTokens = 16384, kMaxBannedBytes = 65536;

void check_share(std::string_view name, float value) {
  if (!(value > 0 && value <= 1)) {
    fail(ErrorCode::invalid_argument, "{} should be above 0 and at most 1, found {}", name, value);
  }
}

void check_count(std::string_view name, std::int64_t value) {
  if (value < 0) fail(ErrorCode::invalid_argument, "{} should be at least 0, found {}", name, value);
}

void check_total(std::string_view name, std::int64_t total, std::int64_t most, std::string_view unit) {
  if (total > most)
    fail(ErrorCode::invalid_argument, "{} should have at most {} {}, found {}", name, most, unit, total);
}

void check_lists(std::string_view name, const auto& lists, std::int64_t most, std::string_view unit) {
  std::int64_t total = 0;
  for (const auto& list : lists) {
    if (list.empty()) fail(ErrorCode::invalid_argument, "{} should have no empty entry, found one", name);
    total += std::ssize(list);
  }
  check_total(name, total, most, unit);
}

Rules rules_for(const Sampling& sampling, const ControlsContext& context) {
  Rules rules{.repetition = sampling.repetition_penalty.value_or(context.defaults.repetition_penalty),
              .presence = sampling.presence_penalty,
              .frequency = sampling.frequency_penalty,
              .ngram = static_cast<int>(sampling.no_repeat_ngram_size.value_or(context.defaults.no_repeat_ngram_size))};
  if (const auto& decay = sampling.top_p_decay) {
    if (decay->reset) check_token_ids({&*decay->reset, 1}, context.vocabulary, "top_p_decay");
    rules.top_p_factor = decay->factor;
    rules.top_p_floor = decay->floor;
    rules.top_p_reset = decay->reset.value_or(-1);
  }
  if (const auto& watermark = sampling.watermark) {
    rules.green_steps = GreenList::steps_of(watermark->gamma);
    rules.green_bias = watermark->delta;
    rules.green_key = watermark->key;
  }
  return rules;
}

void ban_words(const std::vector<std::string>& words, const ControlsContext& context, Controls& controls) {
  if (!words.empty() && !context.tokenizer) {
    fail(ErrorCode::unsupported, "the model has no tokenizer.json, so it takes banned_sequences and not banned_words");
  }
  for (const std::string& word : words) {
    for (const std::string& form : {word, " " + word}) {
      const std::vector<Token> tokens = context.tokenizer->encode(form, {.add_special_tokens = false});
      check_token_ids(tokens, context.vocabulary, "banned_words");
      if (!tokens.empty()) controls.ban(tokens);
    }
  }
}

// A checkpoint's lists may name tokens that its model lacks, and that can therefore never come.
void ban_by_default(const Sampling& sampling, const ControlsContext& context, Controls& controls) {
  const GenerationConfig& defaults = context.defaults;
  const auto ban = [&](std::span<const Token> tokens, std::int64_t outputs) {
    if (outputs <= 0 || tokens.empty() || tokens.back() >= context.vocabulary) return;
    controls.ban(tokens, context.prompt_length +
                             static_cast<int>(std::min<std::int64_t>(outputs, INT32_MAX - context.prompt_length)));
  };
  const std::int64_t min_tokens =
      sampling.min_tokens.value_or(defaults.min_new_tokens.value_or(defaults.min_length - context.prompt_length));
  for (const Token& token : defaults.eos_tokens) ban({&token, 1}, min_tokens);
  for (const Token& token : defaults.banned_first_tokens) ban({&token, 1}, 1);
  for (const std::vector<Token>& sequence : defaults.banned_sequences) ban(sequence, INT32_MAX);
}

}  // namespace

void check_sampling(const Sampling& sampling) {
  if (const auto value = sampling.temperature; value && !(std::isfinite(*value) && *value >= 0)) {
    fail(ErrorCode::invalid_argument, "temperature should be a finite number of at least 0, found {}", *value);
  }
  check_count("top_k", sampling.top_k.value_or(0));
  check_share("top_p", sampling.top_p.value_or(1));
  check_range("min_p", sampling.min_p.value_or(0), 0, 1);
  check_share("typical_p", sampling.typical_p.value_or(1));
  if (const auto& decay = sampling.top_p_decay) {
    check_share("top_p_decay's factor", decay->factor);
    check_share("top_p_decay's floor", decay->floor);
  }
  check_range("repetition_penalty", sampling.repetition_penalty.value_or(1), 1 / kLargestPenalty, kLargestPenalty);
  check_range("presence_penalty", sampling.presence_penalty, -kLargestPenalty, kLargestPenalty);
  check_range("frequency_penalty", sampling.frequency_penalty, -kLargestPenalty, kLargestPenalty);
  check_total("logit_bias", std::ssize(sampling.logit_bias), kMaxBiases, "entries");
  for (const TokenBias& entry : sampling.logit_bias) check_range("logit_bias", entry.bias, -INFINITY, kLargestBias);
  check_count("min_tokens", sampling.min_tokens.value_or(0));
  check_range("no_repeat_ngram_size", sampling.no_repeat_ngram_size.value_or(0), 0, GenerationConfig::kLongestNgram);
  check_lists("banned_sequences", sampling.banned_sequences, kMaxBannedTokens, "tokens");
  check_lists("banned_words", sampling.banned_words, kMaxBannedBytes, "bytes");
  if (sampling.watermark) check_watermark(*sampling.watermark);
}

void check_watermark(const Watermark& watermark) {
  check_range("the watermark's gamma", watermark.gamma, 1.0 / GreenList::kSteps, 1 - 1.0 / GreenList::kSteps);
  check_range("the watermark's delta", watermark.delta, 0, kLargestPenalty);
}

void check_token_ids(std::span<const Token> tokens, std::int64_t vocabulary, std::string_view name) {
  const auto stray = std::ranges::find_if(tokens, [&](Token token) { return token < 0 || token >= vocabulary; });
  if (stray != tokens.end()) {
    fail(ErrorCode::invalid_argument, "token ids should be from 0 to {}, found {} {}{}", vocabulary - 1, *stray,
         tokens.size() > 1 ? fmt::format("at position {} of ", stray - tokens.begin()) : "in ", name);
  }
}

Choice choice_for(const Sampling& sampling, const GenerationConfig& defaults, std::int64_t vocabulary) {
  const bool samples = defaults.do_sample || sampling.temperature || sampling.top_k || sampling.top_p ||
                       sampling.seed || sampling.min_p || sampling.typical_p || sampling.top_p_decay;
  const float temperature = sampling.temperature.value_or(defaults.temperature);
  if (!samples || temperature < kLowestTemperature) return {};
  const std::int64_t top_k = sampling.top_k.value_or(defaults.top_k);
  return {.temperature = temperature,
          .top_p = sampling.top_p.value_or(defaults.top_p),
          .top_k = top_k < vocabulary ? static_cast<std::int32_t>(top_k) : 0,
          .min_p = sampling.min_p.value_or(defaults.min_p),
          .typical_p = sampling.typical_p.value_or(defaults.typical_p)};
}

std::shared_ptr<const Controls> controls_for(const Sampling& sampling, const ControlsContext& context) {
  Controls controls{.rules = rules_for(sampling, context),
                    .prompt_length = context.prompt_length,
                    .first_position = context.virtual_tokens};
  for (const TokenBias& entry : sampling.logit_bias) {
    check_token_ids({&entry.id, 1}, context.vocabulary, "logit_bias");
    controls.biases.push_back({.token = entry.id, .bias = entry.bias});
  }
  for (const std::vector<Token>& sequence : sampling.banned_sequences) {
    check_token_ids(sequence, context.vocabulary, "an entry of banned_sequences");
    controls.ban(sequence);
  }
  ban_words(sampling.banned_words, context, controls);
  ban_by_default(sampling, context, controls);
  return controls.are_neutral() ? nullptr : std::make_shared<const Controls>(std::move(controls));
}

}  // namespace bolide
