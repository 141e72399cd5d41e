#include "models/llama.h"

#include <fmt/core.h>

#include "nn/attention.h"
#include "nn/layers.h"
#include "nn/rotary.h"

namespace bolide::models {
namespace {

constexpr std::string_view kFullAttention = "full_attention", kSlidingAttention = "sliding_attention";

AttentionShape read_heads(const Config& config, const LlamaDefaults& defaults, int width) {
  const int heads = config.integer("num_attention_heads", kHeadRange).value_or(32);
  const int default_kv_heads =
      config.is_null("num_key_value_heads") ? heads : defaults.num_key_value_heads.value_or(heads);
  const int kv_heads = config.integer("num_key_value_heads", kHeadRange).value_or(default_kv_heads);
  if (heads % kv_heads != 0) config.reject("num_key_value_heads", fmt::format("a divisor of the {} heads", heads));
  return {heads, kv_heads, config.integer("head_dim", kHeadRange).value_or(defaults.head_dim.value_or(width / heads))};
}

std::vector<std::string> read_layer_types(const Config& config, const LlamaVariant& variant, int layers) {
  std::vector<std::string> types = config.texts("layer_types");
  if (!config.has("layer_types")) {
    for (int i = 0; i < layers; ++i) {
      types.emplace_back(variant.window && i >= variant.first_windowed_layer ? kSlidingAttention : kFullAttention);
    }
  }
  if (std::ssize(types) != layers) config.reject("layer_types", fmt::format("a list of {} types", layers));
  for (const std::string& type : types) {
    if (type != kFullAttention && (type != kSlidingAttention || !variant.window)) {
      config.reject("layer_types", fmt::format("free of {}, since layers have {} or, with a sliding window in use, {}",
                                               type, kFullAttention, kSlidingAttention));
    }
  }
  return types;
}

}  // namespace

using namespace nn;

Value llama_decoder(const Scope& root, const Config& config, const LlamaVariant& variant) {
  const LlamaDefaults& defaults = variant.defaults;
  const int vocabulary = config.integer("vocab_size").value_or(defaults.vocab_size);
  const int width = config.integer("hidden_size").value_or(4096);
  const int inner_width = config.integer("intermediate_size").value_or(defaults.intermediate_size);
  const int layers = config.integer("num_hidden_layers", kLayerRange).value_or(32);
  const int positions =
      config.integer("max_position_embeddings", kLengthRange).value_or(defaults.max_position_embeddings);
  const float epsilon = config.number("rms_norm_eps", {0, 1}).value_or(1e-6);
  const bool tied = config.flag("tie_word_embeddings").value_or(false);
  const Activation activation = read_activation(config, "hidden_act", Activation::silu);
  const AttentionShape shape = read_heads(config, defaults, width);
  const std::vector<std::string> layer_types = read_layer_types(config, variant, layers);
  const LinearOptions projection{.bias = variant.query_key_value_bias};

  const Scope model = root / "model";
  const TokenTables tables = token_tables(model / "embed_tokens", root / "lm_head", {vocabulary, width, tied});
  model.ignore("rotary_emb.inv_freq");

  Value x = embed(model / "embed_tokens", root.tokens(), tables.embedding);
  for (const Block& layer : model.blocks("layers", layers)) {
    const std::string& type = layer_types[layer.index];
    const Rotary rotate(config, {shape.head_size, positions, type});
    const Scope attention = layer / "self_attn";
    attention.ignore("rotary_emb.inv_freq");

    const Value h = rms_norm(layer / "input_layernorm", x, epsilon);
    Heads q = heads(linear(attention / "q_proj", h, shape.query_width(), projection), shape.head_size);
    Heads k = heads(linear(attention / "k_proj", h, shape.kv_width(), projection), shape.head_size);
    const Heads v = heads(linear(attention / "v_proj", h, shape.kv_width(), projection), shape.head_size);
    if (variant.head_norms) {
      q = rms_norm(attention / "q_norm", q, epsilon);
      k = rms_norm(attention / "k_norm", k, epsilon);
    }
    const Value mixed =
        attend(attention, rotate(q), rotate(k), v, {.window = type == kFullAttention ? 0 : variant.window});
    x = x + linear(attention / "o_proj", mixed, width, {.bias = variant.output_bias});
    x = x + gated_mlp(layer / "mlp", rms_norm(layer / "post_attention_layernorm", x, epsilon), inner_width, activation,
                      {.bias = variant.mlp_bias});
  }
  return logits(root / "lm_head", rms_norm(model / "norm", root.output_rows(x), epsilon), tables.head);
}

int sliding_window(const Config& config) {
  return config.is_null("sliding_window") ? 0 : config.integer("sliding_window", kLengthRange).value_or(4096);
}

Value llama(const Scope& root, const Config& config) {
  const bool attention_bias = config.flag("attention_bias").value_or(false);
  return llama_decoder(root, config,
                       {.query_key_value_bias = attention_bias,
                        .output_bias = attention_bias,
                        .mlp_bias = config.flag("mlp_bias").value_or(false)});
}

}  // namespace bolide::models
