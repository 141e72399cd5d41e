// Llama with a sliding window.
#include "models/llama.h"

namespace bolide::models {

nn::Value mistral(const nn::Scope& root, const Config& config) {
  return llama_decoder(
      root, config,
      {.defaults = {.intermediate_size = 14336, .max_position_embeddings = 131072, .num_key_value_heads = 8},
       .window = sliding_window(config)});
}

}  // namespace bolide::models
