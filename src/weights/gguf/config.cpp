// GGUF's metadata as a config.json.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/error.h"
#include "weights/gguf/parts.h"

namespace bolide::gguf {
namespace {

using KeyPair = std::pair<std::string_view, std::string_view>;

// Settings that no supported model has, each with the value that has no effect.
constexpr KeyPair kUnsupportedSettings[] = {
    {"expert_count", "0"},
    {"attention.causal", "true"},
    {"attention.max_alibi_bias", "0"},
    {"attention.clamp_kqv", "0"},
    {"attention.scale", "0"},
    {"embedding_scale", "1"},
    {"residual_scale", "1"},
    {"logit_scale", "1"},
    {"pooling_type", "0"},
    {"rope.scaling.attn_factor", "1"},
    {"rope.scaling.yarn_ext_factor", "1"},
    {"rope.scaling.yarn_log_multiplier", "0"},
};

constexpr KeyPair kRopeSettings[] = {
    {"rope.freq_base", "rope_theta"},
    {"rope.scaling.yarn_attn_factor", "attention_factor"},
    {"rope.scaling.yarn_beta_fast", "beta_fast"},
    {"rope.scaling.yarn_beta_slow", "beta_slow"},
};

constexpr KeyPair kSamplingSettings[] = {
    {"temp", "temperature"},
    {"top_k", "top_k"},
    {"top_p", "top_p"},
    {"min_p", "min_p"},
    {"penalty_repeat", "repetition_penalty"},
};

class ConfigWriter {
 public:
  explicit ConfigWriter(const Parts& parts) : parts_(parts), metadata_(parts.header.metadata()) {
    if (metadata_.text("general.type").value_or("model") != "model") metadata_.reject("general.type", "\"model\"");
    if (!metadata_.has("general.architecture")) metadata_.reject("general.architecture", "a string");
    architecture_ = *metadata_.text("general.architecture");
  }

  Json write() {
    json_["model_type"] = architecture_;
    refuse_other_architectures(metadata_);
    for (const auto& [name, neutral] : kUnsupportedSettings) refuse_unless(name, neutral);
    json_["vocab_size"] = tensor("token_embd.weight").shape.front();
    json_["hidden_size"] = size("embedding_length");
    json_["num_hidden_layers"] = size("block_count");
    json_["num_attention_heads"] = size("attention.head_count");
    json_["max_position_embeddings"] = size("context_length");
    json_["tie_word_embeddings"] = !parts_.tensors.contains("output.weight");
    if (architecture_ == "gpt2") {
      json_["n_inner"] = size("feed_forward_length");
      json_["layer_norm_epsilon"] = epsilon("attention.layer_norm_epsilon");
    } else {
      write_decoder();
    }
    write_generation();
    return json_;
  }

 private:
  std::string key(std::string_view name) const { return fmt::format("{}.{}", architecture_, name); }

  int size(std::string_view name) const {
    if (!metadata_.has(key(name))) metadata_.reject(key(name), "an integer");
    return *metadata_.integer(key(name));
  }

  double epsilon(std::string_view name) const {
    if (!metadata_.has(key(name))) metadata_.reject(key(name), "a number");
    return *metadata_.number(key(name), {0, 1});
  }

  const TensorEntry& tensor(const std::string& name) const {
    if (!parts_.tensors.contains(name)) fail(ErrorCode::corrupt, "{} lacks the tensor {}", parts_.path.string(), name);
    return parts_.tensors.at(name);
  }

  void refuse_unless(std::string_view name, std::string_view value) const {
    if (metadata_.has(key(name)) && !metadata_.equals(key(name), value)) {
      fail(ErrorCode::unsupported, "{} is supported only with the value {}", metadata_.describe(key(name)), value);
    }
  }

  void write_decoder() {
    const int heads = size("attention.head_count");
    const int head_size = metadata_.integer(key("attention.key_length")).value_or(size("embedding_length") / heads);
    refuse_unless("attention.value_length", std::to_string(head_size));
    refuse_unless("rope.dimension_count", std::to_string(head_size));
    json_["head_dim"] = head_size;
    json_["num_key_value_heads"] = metadata_.integer(key("attention.head_count_kv")).value_or(heads);
    json_["intermediate_size"] = size("feed_forward_length");
    json_["rms_norm_eps"] = epsilon("attention.layer_norm_rms_epsilon");
    json_["attention_bias"] = parts_.tensors.contains("blk.0.attn_q.bias");
    json_["mlp_bias"] = parts_.tensors.contains("blk.0.ffn_up.bias");
    json_["rope_parameters"] = rope_parameters(head_size);
    if (architecture_ != "llama") return refuse_unless("attention.sliding_window", "0");
    if (const int window = metadata_.integer(key("attention.sliding_window"), {.min = 0}).value_or(0)) {
      json_["model_type"] = "mistral";
      json_["sliding_window"] = window;
    }
  }

  Json rope_parameters(int head_size) const {
    Json rope = Json::object();
    for (const auto& [name, translation] : kRopeSettings) {
      if (const auto value = metadata_.number(key(name))) rope[std::string(translation)] = *value;
    }
    // Older files have only `scale_linear`.
    const std::string factor_key =
        key(metadata_.has(key("rope.scaling.factor")) ? "rope.scaling.factor" : "rope.scale_linear");
    const double factor = metadata_.number(factor_key, {.min = 0}).value_or(0);
    const std::string type = metadata_.text(key("rope.scaling.type")).value_or("linear");
    if (type != "none" && type != "linear" && type != "yarn") {
      fail(ErrorCode::unsupported, "{} is {:.100}; the supported types are none, linear and yarn",
           metadata_.describe(key("rope.scaling.type")), type);
    }
    if (type != "none" && factor > 0) rope.update({{"rope_type", type}, {"factor", factor}});
    if (const auto trained = metadata_.integer(key("rope.scaling.original_context_length"))) {
      rope["original_max_position_embeddings"] = *trained;
    }
    if (parts_.tensors.contains(kRopeFactors)) rope["frequency_divisors"] = rope_factors(head_size / 2);
    return rope;
  }

  std::vector<float> rope_factors(int pairs) const {
    const TensorEntry& entry = tensor(kRopeFactors);
    if (entry.type != 0 || entry.shape != std::vector<std::int64_t>{pairs}) {
      fail(ErrorCode::corrupt, "{}: {} should be F32 of shape [{}], found type {} and shape {}", parts_.path.string(),
           kRopeFactors, pairs, entry.type, list_text(entry.shape));
    }
    std::vector<float> factors(pairs);
    entry.file->read(entry.offset, std::as_writable_bytes(std::span(factors)));
    return factors;
  }

  void write_generation() {
    json_["eos_token_id"] = end_of_generation_tokens(parts_.header);
    json_["top_k"] = 0;
    for (const auto& [name, translation] : kSamplingSettings) {
      if (const auto value = metadata_.number(fmt::format("general.sampling.{}", name), {.min = -1})) {
        json_[std::string(translation)] = *value;
        json_["do_sample"] = true;
      }
    }
  }

  const Parts& parts_;
  const Config& metadata_;
  std::string architecture_;
  Json json_;
};

}  // namespace

void refuse_other_architectures(const Config& metadata) {
  const std::optional<std::string> name = metadata.text("general.architecture");
  if (name && name != "gpt2" && name != "llama" && name != "qwen2" && name != "qwen3") {
    fail(ErrorCode::unsupported, "{} is {:.100}; the supported architectures are gpt2, llama, qwen2 and qwen3",
         metadata.describe("general.architecture"), *name);
  }
}

Config translate_config(const Parts& parts) {
  return Config::parse(ConfigWriter(parts).write().dump(), parts.path.string());
}

}  // namespace bolide::gguf
