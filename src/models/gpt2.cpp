// `reorder_and_upcast_attn` asks for attention scores in float32, which they always are.
#include <cmath>

#include "core/error.h"
#include "models/families.h"
#include "nn/attention.h"
#include "nn/layers.h"

namespace bolide::models {

using namespace nn;

Value gpt2(const Scope& root, const Config& config) {
  // transformers also takes the names that later families use, and prefers them.
  const auto size = [&](std::string_view key, std::string_view later_key, IntegerRange range) {
    return config.integer(config.has(later_key) ? later_key : key, range);
  };
  const int vocabulary = config.integer("vocab_size").value_or(50257);
  const int width = size("n_embd", "hidden_size", {}).value_or(768);
  const int inner_width = config.integer("n_inner").value_or(4 * width);
  const int layers = size("n_layer", "num_hidden_layers", kLayerRange).value_or(12);
  const int positions = size("n_positions", "max_position_embeddings", {}).value_or(1024);
  const int head_count = size("n_head", "num_attention_heads", kHeadRange).value_or(12);
  if (width % head_count != 0) config.reject("n_head", fmt::format("a divisor of the width, {}", width));
  const int head_size = width / head_count;
  const float epsilon = config.number("layer_norm_epsilon", {0, 1}).value_or(1e-5);
  const bool tied = config.flag("tie_word_embeddings").value_or(true);
  const Activation activation = read_activation(config, "activation_function", Activation::gelu_tanh);
  const double scale = config.flag("scale_attn_weights").value_or(true) ? 1 / std::sqrt(head_size) : 1;
  const bool scale_by_depth = config.flag("scale_attn_by_inverse_layer_idx").value_or(false);
  if (config.flag("add_cross_attention").value_or(false)) {
    fail(ErrorCode::unsupported, "{} is true, but there is no encoder", config.describe("add_cross_attention"));
  }
  constexpr LinearOptions kConv1d{.bias = true, .transposed = true};

  const Scope model = root.stores("wpe.weight") ? root : root / "transformer";
  const TokenTables tables = token_tables(model / "wte", root / "lm_head", {vocabulary, width, tied});
  root.network().limit_context(positions);

  Value x = embed(model / "wte", root.tokens(), tables.embedding);
  x = x + embed(model / "wpe", root.positions(), model.matrix("wpe.weight", positions, width));
  for (const Block& layer : model.blocks("h", layers)) {
    const Scope attention = layer / "attn", mlp = layer / "mlp";
    attention.ignore("bias");
    attention.ignore("masked_bias");

    Value h = layer_norm(layer / "ln_1", x, epsilon);
    const std::vector<Value> qkv = split_linear(attention / "c_attn", h, {"query", "key", "value"}, width, kConv1d);
    h = attend(attention, heads(qkv[0], head_size), heads(qkv[1], head_size), heads(qkv[2], head_size),
               {.scale = scale_by_depth ? scale / (layer.index + 1) : scale});
    x = x + linear(attention / "c_proj", h, width, kConv1d);
    h = linear(mlp / "c_fc", layer_norm(layer / "ln_2", x, epsilon), inner_width, kConv1d);
    x = x + linear(mlp / "c_proj", activate(h, activation), width, kConv1d);
  }
  return logits(root / "lm_head", layer_norm(model / "ln_f", root.output_rows(x), epsilon), tables.head);
}

}  // namespace bolide::models
