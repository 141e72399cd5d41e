#include "models/registry.h"

#include "core/error.h"
#include "models/families.h"

namespace bolide {
namespace {

struct Family {
  std::string_view architecture;
  std::string_view model_type;
  nn::Value (*write)(const nn::Scope& root, const Config& config);
};

constexpr Family kFamilies[] = {
    {"GPT2LMHeadModel", "gpt2", models::gpt2},          {"LlamaForCausalLM", "llama", models::llama},
    {"MistralForCausalLM", "mistral", models::mistral}, {"Qwen2ForCausalLM", "qwen2", models::qwen2},
    {"Qwen3ForCausalLM", "qwen3", models::qwen3},
};

const Family& family_of(const Config& config) {
  const std::string architecture = architecture_of(config);
  std::string supported;
  for (const Family& family : kFamilies) {
    if (family.architecture == architecture) {
      // transformers goes by model_type, and would run another model.
      if (config.text("model_type").value_or(std::string(family.model_type)) != family.model_type) {
        config.reject("model_type", fmt::format("{} for {}", family.model_type, architecture));
      }
      return family;
    }
    supported.append(supported.empty() ? "" : ", ").append(family.architecture);
  }
  fail(ErrorCode::unsupported, "the architecture {} is not supported; these are: {}", architecture, supported);
}

// Keys that transformers honours for every family.
void refuse_general_settings(const Config& config) {
  if (!config.flag("is_causal").value_or(true)) {
    fail(ErrorCode::unsupported, "{} is false; only causal attention is supported", config.describe("is_causal"));
  }
  if (const auto overrides = config.object("per_layer_config"); overrides && !overrides->empty()) {
    fail(ErrorCode::unsupported, "{} is not supported", config.describe("per_layer_config"));
  }
}

}  // namespace

std::string architecture_of(const Config& config) {
  if (const auto names = config.texts("architectures"); !names.empty()) return names.front();
  const std::string model_type = config.text("model_type").value_or("(unnamed)");
  for (const Family& family : kFamilies) {
    if (family.model_type == model_type) return std::string(family.architecture);
  }
  return model_type;
}

Model build_model(const Checkpoint& checkpoint, const ModelOptions& options) {
  const Config& config = checkpoint.config();
  const Family& family = family_of(config);
  refuse_general_settings(config);

  nn::Network network(checkpoint, {options.dtype, options.float32_activations ? DType::f32 : options.dtype,
                                   options.quantize, options.cache, options.float_cache});
  const nn::Value logits = family.write(nn::Scope(network), config);
  Model model{.architecture = std::string(family.architecture),
              .parameters = network.facts().parameters,
              .vocabulary = logits.width(),
              .max_context = network.facts().max_context,
              .length_dependent_from = network.facts().length_dependent_from};
  model.graph = network.finish(logits.id());
  return model;
}

}  // namespace bolide
