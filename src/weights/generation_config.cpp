#include "weights/generation_config.h"

#include <algorithm>
#include <climits>
#include <set>
#include <span>

#include "weights/folder.h"

namespace bolide {
namespace {

struct Setting {
  std::string_view name;
  std::string_view neutral;  // The JSON value with which it has no effect.
};

constexpr Setting kUnappliedSettings[] = {
    {"repetition_penalty", "1"},
    {"encoder_repetition_penalty", "1"},
    {"no_repeat_ngram_size", "0"},
    {"encoder_no_repeat_ngram_size", "0"},
    {"min_length", "0"},
    {"min_new_tokens", "0"},
    {"num_beams", "1"},
    {"penalty_alpha", "0"},
    {"guidance_scale", "1"},
    {"bad_words_ids", "[]"},
    {"force_words_ids", "[]"},
    {"suppress_tokens", "[]"},
    {"begin_suppress_tokens", "[]"},
    {"sequence_bias", "[]"},
    {"stop_strings", "[]"},
    {"token_healing", "false"},
    {"forced_bos_token_id", "null"},
    {"forced_eos_token_id", "null"},
    {"exponential_decay_length_penalty", "null"},
    {"dola_layers", "null"},
    {"watermarking_config", "null"},
};

constexpr Setting kUnappliedSamplingSettings[] = {
    {"min_p", "0"}, {"typical_p", "1"}, {"epsilon_cutoff", "0"}, {"eta_cutoff", "0"}, {"top_h", "null"},
};

}  // namespace

GenerationConfig read_generation_config(const std::filesystem::path& folder, const Config& model_config) {
  const std::filesystem::path file = folder / "generation_config.json";
  return generation_config_from(is_listed(file) ? Config::read(file) : model_config, model_config);
}

GenerationConfig generation_config_from(const Config& config, const Config& model_config) {
  std::set<std::int32_t> eos_tokens;
  for (const Config* source : {&model_config, &config}) {
    for (const int token : source->integers("eos_token_id", {-1, INT_MAX})) {
      if (token >= 0) eos_tokens.insert(token);
    }
  }
  GenerationConfig result{.eos_tokens = {eos_tokens.begin(), eos_tokens.end()},
                          .do_sample = config.flag("do_sample").value_or(false)};

  const auto note_unapplied = [&](std::span<const Setting> settings) {
    for (const auto& [name, neutral] : settings) {
      if (config.has(name) && !config.equals(name, neutral)) result.unapplied.emplace_back(name);
    }
  };
  note_unapplied(kUnappliedSettings);
  if (!result.do_sample) return result;

  note_unapplied(kUnappliedSamplingSettings);
  result.temperature = static_cast<float>(config.number("temperature", {.min = 0}).value_or(1));
  result.top_k = std::max(config.integer("top_k", {-1, INT_MAX}).value_or(50), 0);
  // Any top_p below the likeliest token's probability keeps just that token.
  result.top_p = std::clamp(static_cast<float>(config.number("top_p", {.min = 0}).value_or(1)), 1e-30f, 1.0f);
  return result;
}

}  // namespace bolide
