// Qwen2 is Llama with biased queries, keys and values, and an optional window in its later layers. Qwen3 drops those
// biases and normalizes each query and key head.
#include "models/llama.h"

namespace bolide::models {
namespace {

LlamaVariant qwen_variant(const Config& config) {
  return {.defaults = {.vocab_size = 151936,
                       .intermediate_size = 22016,
                       .max_position_embeddings = 32768,
                       .num_key_value_heads = 32},
          .window = config.flag("use_sliding_window").value_or(false) ? sliding_window(config) : 0,
          .first_windowed_layer = config.integer("max_window_layers", {.min = 0}).value_or(28)};
}

}  // namespace

nn::Value qwen2(const nn::Scope& root, const Config& config) {
  LlamaVariant variant = qwen_variant(config);
  variant.query_key_value_bias = true;
  return llama_decoder(root, config, variant);
}

nn::Value qwen3(const nn::Scope& root, const Config& config) {
  LlamaVariant variant = qwen_variant(config);
  variant.defaults.head_dim = 128;
  variant.query_key_value_bias = variant.output_bias = config.flag("attention_bias").value_or(false);
  variant.head_norms = true;
  return llama_decoder(root, config, variant);
}

}  // namespace bolide::models
