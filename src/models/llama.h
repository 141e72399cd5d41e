// Llama's decoder, which other families share with small changes.
#pragma once

#include <optional>

#include "models/families.h"

namespace bolide::models {

// For keys that the config lacks.
struct LlamaDefaults {
  int vocab_size = 32000;
  int intermediate_size = 11008;
  int max_position_embeddings = 2048;
  std::optional<int> num_key_value_heads;  // Unset: as many as query heads.
  std::optional<int> head_dim;             // Unset: the width over the number of heads.
};

struct LlamaVariant {
  LlamaDefaults defaults;
  bool query_key_value_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;  // Queries and keys are normalized before they are rotated.
  int window = 0;
  int first_windowed_layer = 0;  // Unless the config has layer_types.
};

nn::Value llama_decoder(const nn::Scope& root, const Config& config, const LlamaVariant& variant);

// The config's sliding_window, or 0 if that is null.
int sliding_window(const Config& config);

}  // namespace bolide::models
