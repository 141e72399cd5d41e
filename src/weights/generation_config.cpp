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
    {"encoder_repetition_penalty", "1"},
    {"encoder_no_repeat_ngram_size", "0"},
    {"num_beam_groups", "1"},
    {"penalty_alpha", "0"},
    {"guidance_scale", "1"},
    {"force_words_ids", "[]"},
    {"sequence_bias", "[]"},
    {"token_healing", "false"},
    {"forced_bos_token_id", "null"},
    {"forced_eos_token_id", "null"},
    {"exponential_decay_length_penalty", "null"},
    {"dola_layers", "null"},
    {"watermarking_config", "null"},
};

constexpr Setting kUnappliedSamplingSettings[] = {
    {"num_beams", "1"},
    {"epsilon_cutoff", "0"},
    {"eta_cutoff", "0"},
    {"top_h", "null"},
};

void read_penalties_and_bans(const Config& config, GenerationConfig& result) {
  constexpr IntegerRange kAny{0, INT_MAX};
  result.repetition_penalty = static_cast<float>(config.number("repetition_penalty", {1e-3, 1e3}).value_or(1));
  result.no_repeat_ngram_size =
      config.integer("no_repeat_ngram_size", {0, GenerationConfig::kLongestNgram}).value_or(0);
  result.min_new_tokens = config.integer("min_new_tokens", kAny);
  result.min_length = config.integer("min_length", kAny).value_or(0);
  result.banned_sequences = config.integer_lists("bad_words_ids", kAny);
  // As in transformers, `bad_words_ids` cannot keep a text from ending.
  for (const std::int32_t token : result.eos_tokens) std::erase(result.banned_sequences, std::vector{token});
  for (const int token : config.integers("suppress_tokens", kAny)) result.banned_sequences.push_back({token});
  result.banned_first_tokens = config.integers("begin_suppress_tokens", kAny);
  result.stop_strings = config.texts("stop_strings");
}

BeamSearch read_beams(const Config& config, bool do_sample) {
  using enum BeamSearch::Stopping;
  BeamSearch beams;
  if (!do_sample) beams.width = std::max(config.integer("num_beams", {0, INT_MAX}).value_or(1), 1);
  beams.length_penalty = static_cast<float>(config.number("length_penalty", {.min = -1e38}).value_or(1));
  if (config.equals("early_stopping", "true")) beams.stopping = at_once;
  if (config.equals("early_stopping", R"("never")")) beams.stopping = when_unable_to_improve;
  return beams;
}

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
  read_penalties_and_bans(config, result);
  result.beams = read_beams(config, result.do_sample);
  if (!result.do_sample) return result;

  note_unapplied(kUnappliedSamplingSettings);
  result.temperature = static_cast<float>(config.number("temperature", {.min = 0}).value_or(1));
  result.top_k = std::max(config.integer("top_k", {-1, INT_MAX}).value_or(50), 0);
  // Any top_p below the likeliest token's probability keeps just that token.
  result.top_p = std::clamp(static_cast<float>(config.number("top_p", {.min = 0}).value_or(1)), 1e-30f, 1.0f);
  result.min_p = static_cast<float>(config.number("min_p", {0, 1}).value_or(0));
  result.typical_p = std::min(static_cast<float>(config.number("typical_p").value_or(1)), 1.0f);
  return result;
}

}  // namespace bolide
