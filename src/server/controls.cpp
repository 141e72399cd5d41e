#include "server/controls.h"

#include <algorithm>
#include <charconv>
#include <limits>

namespace bolide::server {
namespace {

constexpr std::size_t kMaxBiases = 1 << 20;
constexpr std::int64_t kMaxPriority = std::numeric_limits<int>::max();
constexpr std::size_t kMaxBans = 1 << 16;

// An object of biases by token id, or as in TGI and TensorRT-LLM an array with one for each token.
std::vector<TokenBias> read_biases(const Field& field) {
  std::vector<TokenBias> biases;
  if (field.is_array()) {
    Token id = 0;
    for (const Field& element : field.elements(kMaxBiases)) {
      if (const auto bias = static_cast<float>(*element.number()); bias != 0) biases.push_back({id, bias});
      ++id;
    }
    return biases;
  }
  for (const auto& [name, bias] : field.members(kMaxBiases)) {
    Token id = 0;
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), id);
    if (error != std::errc() || end != name.data() + name.size()) bias.refuse("must be named by a token id");
    biases.push_back({id, static_cast<float>(*bias.number())});
  }
  return biases;
}

// Each element is a token id or an array of them.
std::vector<std::vector<Token>> read_sequences(const Field& field, std::size_t most) {
  std::vector<std::vector<Token>> sequences;
  for (const Field& element : field.elements(most)) {
    sequences.push_back(element.is_array() ? element.tokens() : std::vector{*element.token()});
  }
  return sequences;
}

std::optional<TopPDecay> read_decay(Fields& fields) {
  TopPDecay decay;
  decay.factor = fields["top_p_decay"].number().value_or(decay.factor);
  decay.floor = fields["top_p_min"].number().value_or(decay.floor);
  decay.reset = fields["top_p_reset_ids"].token();
  return decay.factor == 1 ? std::nullopt : std::optional(decay);
}

std::optional<Watermark> read_watermark(const Field& field) {
  Watermark mark;
  if (!field.is_object()) return field.boolean().value_or(false) ? std::optional(mark) : std::nullopt;
  Fields fields(field);
  mark.key = fields["key"].bits().value_or(mark.key);
  mark.gamma = fields["gamma"].number().value_or(mark.gamma);
  mark.delta = fields["delta"].number().value_or(mark.delta);
  fields.finish();
  return mark;
}

Sampling read_sampling(Fields& fields) {
  Sampling sampling;
  sampling.temperature = fields["temperature"].number();
  sampling.top_k = fields["top_k"].integer();
  sampling.top_p = fields["top_p"].number();
  sampling.seed = fields.any_of({"seed", "random_seed"}).bits();
  sampling.min_p = fields["min_p"].number();
  sampling.typical_p = fields["typical_p"].number();
  sampling.top_p_decay = read_decay(fields);
  sampling.repetition_penalty = fields["repetition_penalty"].number();
  sampling.presence_penalty = fields["presence_penalty"].number().value_or(0);
  sampling.frequency_penalty = fields["frequency_penalty"].number().value_or(0);
  sampling.logit_bias = read_biases(fields.any_of({"logit_bias", "embedding_bias"}));
  sampling.min_tokens = fields.any_of({"min_tokens", "min_new_tokens"}).integer();
  sampling.no_repeat_ngram_size = fields["no_repeat_ngram_size"].integer();
  sampling.banned_sequences = read_sequences(fields.any_of({"bad_words_ids", "bad_token_ids"}), kMaxBans);
  sampling.banned_words = fields["bad_words"].strings(kMaxBans);
  sampling.watermark = read_watermark(fields["watermark"]);
  // Other servers' clients turn top_k off with -1, and OpenAI's keep only the likeliest token with a top_p of 0.
  if (sampling.top_k == -1) sampling.top_k = 0;
  if (sampling.top_p == 0.0F) sampling.top_p = std::numeric_limits<float>::min();
  return sampling;
}

// As in transformers, or as TensorRT-LLM's 0, 1 and 2.
std::optional<BeamSearch::Stopping> read_stopping(const Field& field) {
  using enum BeamSearch::Stopping;
  if (!field) return std::nullopt;
  if (field.is_string() && field.one_of({"never"})) return when_unable_to_improve;
  const std::int64_t rule = field.is_boolean() ? *field.boolean() : *field.integer(0, 2);
  return rule == 0 ? when_unlikely_to_improve : rule == 1 ? at_once : when_unable_to_improve;
}

BeamSearch read_beams(Fields& fields) {
  BeamSearch beams;
  beams.width = fields.any_of({"num_beams", "beam_width"}).integer(1, kMaxChoicesPerPrompt);
  beams.length_penalty = fields["length_penalty"].number();
  beams.stopping = read_stopping(fields["early_stopping"]);
  beams.diversity = fields["beam_search_diversity_rate"].number().value_or(0);
  return beams;
}

std::optional<RollingWindow> read_rolling_window(Fields& fields) {
  const Field sinks = fields.any_of({"attention_sinks", "sink_token_length"});
  const auto window = fields["rolling_window"].integer();
  if (!window && sinks) sinks.refuse("needs 'rolling_window'");
  if (!window) return std::nullopt;
  return RollingWindow{.window = *window, .sinks = sinks.integer().value_or(RollingWindow().sinks)};
}

}  // namespace

ServedModel read_model(const Exchange& exchange, Fields& fields) {
  const std::string name = fields["model"].string().value_or("");
  const std::string adapter = fields["adapter_id"].string().value_or("");
  return adapter.empty() ? exchange.model(name) : exchange.adapter(adapter);
}

void read_controls(Fields& fields, const ModelInfo& model, Request& request) {
  request.sampling = read_sampling(fields);
  request.beams = read_beams(fields);
  request.rolling_window = read_rolling_window(fields);
  read_format_fields(fields, request);

  request.stop = fields.any_of({"stop", "stop_sequences"}).strings(kMaxStops);
  std::erase(request.stop, "");
  request.stop_sequences = read_sequences(fields["stop_token_ids"], kMaxStops);
  request.include_stop = fields["include_stop_str_in_output"].boolean().value_or(request.include_stop);
  request.ignore_eos = fields["ignore_eos"].boolean().value_or(false);

  request.skip_special_tokens = fields["skip_special_tokens"].boolean().value_or(true);
  const Field truncate = fields.any_of({"truncate", "truncate_prompt_tokens"});
  request.truncate = truncate.integer();
  if (request.truncate == -1) {
    request.truncate = model.max_context - std::max<std::int64_t>(request.max_tokens.value_or(1), 0);
    if (request.truncate < 1) truncate.refuse("of -1 would keep nothing: the limit on the output fills the context");
  }
  request.cache_salt = fields["cache_salt"].string().value_or("");
  request.priority = static_cast<int>(fields["priority"].integer(-kMaxPriority, kMaxPriority).value_or(0));
  request.time_limit = fields.any_of({"time_limit", "allotted_time_ms"}).number();
  if (fields["allotted_time_ms"]) *request.time_limit /= 1000;
}

}  // namespace bolide::server
