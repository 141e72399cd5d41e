#include "weights/adapter.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "weights/config.h"
#include "weights/folder.h"
#include "weights/quantized/pattern.h"
#include "weights/tensors.h"

namespace bolide {
namespace {

// Those that are read here, that matter only in training, or that show in the stored tensors.
constexpr std::string_view kKnownLoraKeys[] = {"alpha_pattern",
                                               "astra_config",
                                               "auto_mapping",
                                               "base_model_name_or_path",
                                               "bias",
                                               "corda_config",
                                               "ensure_weight_tying",
                                               "eva_config",
                                               "exclude_modules",
                                               "fan_in_fan_out",
                                               "inference_mode",
                                               "init_lora_weights",
                                               "layers_pattern",
                                               "layers_to_transform",
                                               "loftq_config",
                                               "lora_alpha",
                                               "lora_dropout",
                                               "lora_ga_config",
                                               "megatron_config",
                                               "megatron_core",
                                               "merge_weights",
                                               "peft_type",
                                               "peft_version",
                                               "qalora_group_size",
                                               "r",
                                               "rank_pattern",
                                               "revision",
                                               "runtime_config",
                                               "target_modules",
                                               "task_type",
                                               "use_rslora",
                                               "velora_config"};
// The others, such as PiSSA, take something out of the base model's weights.
constexpr std::string_view kPlainInitializations[] = {
    "true", "false", R"("gaussian")", R"("eva")", R"("orthogonal")", R"("mica")", R"("nora")"};
constexpr NumberRange kAlphaRange{-1e9, 1e9};

void refuse_variants(const Config& config) {
  for (const std::string& key : config.keys()) {
    const bool is_off = config.equals(key, "false") || config.equals(key, "[]") || config.equals(key, "{}");
    if (!is_off && !std::ranges::count(kKnownLoraKeys, key)) {
      fail(ErrorCode::unsupported, "{:.500} is set, which is not supported", config.describe(key));
    }
  }
  const auto is_used = [&](std::string_view json) { return config.equals("init_lora_weights", json); };
  if (config.has("init_lora_weights") && std::ranges::none_of(kPlainInitializations, is_used)) {
    fail(ErrorCode::unsupported,
         "{} is {:.100}, which changes the base model's weights: have PEFT convert the adapter to plain LoRA",
         config.describe("init_lora_weights"), *config.text("init_lora_weights"));
  }
}

// A setting that a pattern may override for some modules. The first expression to match the path's end counts.
class PerModule {
 public:
  PerModule(const Config& config, std::string_view key, std::string_view pattern_key)
      : usual_(config.number(key, kAlphaRange).value_or(8)) {
    const std::optional<Config> pattern = config.object(pattern_key);
    for (const std::string& regex : pattern ? pattern->keys() : std::vector<std::string>()) {
      overrides_.emplace_back(regex_pattern(R"((.*\.)?()" + regex + ")$", config.describe(pattern_key)),
                              *pattern->number(regex, kAlphaRange));
    }
  }

  double of(const std::string& module) const {
    const auto found = std::ranges::find_if(overrides_, [&](const auto& entry) { return entry.first(module); });
    return found == overrides_.end() ? usual_ : found->second;
  }

 private:
  double usual_;
  std::vector<std::pair<NamePattern, double>> overrides_;
};

// A string is an expression for the whole path; a list has the ends of paths.
NamePattern modules_named(const Config& config, std::string_view key) {
  std::vector<std::string> names = config.texts(key);
  if (config.is_text(key)) return regex_pattern("(" + names.front() + ")$", config.describe(key));
  return [names = std::move(names)](const std::string& module) {
    return std::ranges::any_of(names, [&](const std::string& name) { return ("." + module).ends_with("." + name); });
  };
}

// PEFT would skip the weights of a module that the settings do not target.
void check_targets(const Config& config, const std::map<std::string, LowRankUpdate>& updates) {
  const bool names_targets = config.has("target_modules") && !config.equals("target_modules", R"("all-linear")");
  const NamePattern is_target = modules_named(config, "target_modules");
  const NamePattern is_excluded = modules_named(config, "exclude_modules");
  const std::vector<std::string> names = config.texts("target_modules");
  const std::vector<int> layers = config.integers("layers_to_transform", {.min = 0});
  for (const auto& [module, update] : updates) {
    const auto holds = [&](int layer) { return module.find(fmt::format(".{}.", layer)) != module.npos; };
    const bool in_layers = layers.empty() || std::ranges::any_of(layers, holds) || std::ranges::count(names, module);
    const char* key = names_targets && !is_target(module) ? "target_modules"
                      : is_excluded(module)               ? "exclude_modules"
                      : !in_layers                        ? "layers_to_transform"
                                                          : nullptr;
    if (key)
      fail(ErrorCode::corrupt, "{} leaves out {:.200}, for which weights are stored", config.describe(key), module);
  }
}

WeightPtr stored_matrix(const Safetensors& tensors, const std::string& name) {
  const std::vector<std::int64_t>& shape = tensors.entry(name).shape;
  if (shape.size() != 2 || shape[0] == 0 || shape[1] == 0) {
    fail(ErrorCode::corrupt, "{}: {:.200} should be a matrix, found the shape {:.100}", kAdapterWeights, name,
         list_text(shape));
  }
  return tensors.weight(name, shape);
}

[[noreturn]] void refuse_tensor(const std::string& name, std::string_view supported) {
  fail(ErrorCode::unsupported, "{} stores {:.200}, but only {} can be applied", kAdapterWeights, name, supported);
}

std::map<std::string, LowRankUpdate> stored_updates(const Safetensors& tensors) {
  constexpr std::string_view kPrefix = "base_model.model.";
  constexpr std::pair<std::string_view, WeightPtr LowRankUpdate::*> kKinds[] = {
      {".lora_A.weight", &LowRankUpdate::down},
      {".lora_B.weight", &LowRankUpdate::up},
      {".base_layer.weight", &LowRankUpdate::base}};
  std::map<std::string, LowRankUpdate> updates;
  for (const std::string& name : tensors.stored_names()) {
    const std::string_view path = std::string_view(name).substr(name.starts_with(kPrefix) ? kPrefix.size() : 0);
    const auto* kind = std::ranges::find_if(kKinds, [&](const auto& known) { return path.ends_with(known.first); });
    if (kind == std::end(kKinds)) refuse_tensor(name, "the lora_A and lora_B weights of linear layers");
    updates[std::string(path.substr(0, path.size() - kind->first.size()))].*kind->second = stored_matrix(tensors, name);
  }
  if (updates.empty()) fail(ErrorCode::corrupt, "{} stores no tensors", kAdapterWeights);
  return updates;
}

PeftAdapter open_lora(const Config& config, const Safetensors& tensors) {
  refuse_variants(config);
  PeftAdapter adapter{.updates = stored_updates(tensors)};
  check_targets(config, adapter.updates);
  const PerModule ranks(config, "r", "rank_pattern"), alphas(config, "lora_alpha", "alpha_pattern");
  const bool is_stabilized = config.flag("use_rslora").value_or(false);
  for (auto& [module, update] : adapter.updates) {
    if (!update.down || !update.up) {
      fail(ErrorCode::corrupt, "{} lacks {:.200}.lora_{}.weight", kAdapterWeights, module, update.down ? 'B' : 'A');
    }
    const double rank = ranks.of(module);
    if (static_cast<double>(update.down->rows()) != rank || update.up->columns() != update.down->rows()) {
      fail(ErrorCode::corrupt, "{} gives {:.200} the rank {}, but its lora_A has the shape {} and its lora_B {}",
           kAdapterConfig, module, rank, list_text(update.down->shape()), list_text(update.up->shape()));
    }
    update.scale = static_cast<float>(alphas.of(module) / (is_stabilized ? std::sqrt(rank) : rank));
  }
  return adapter;
}

PeftAdapter open_soft_prompt(const Config& config, const Safetensors& tensors) {
  const std::string table = "prompt_embeddings";
  for (const std::string& name : tensors.stored_names()) {
    if (name != table) refuse_tensor(name, table);
  }
  if (!tensors.stores(table)) fail(ErrorCode::corrupt, "{} lacks {}", kAdapterWeights, table);
  WeightPtr embeddings = stored_matrix(tensors, table);
  if (config.integer("num_virtual_tokens") != embeddings->rows()) {
    config.reject("num_virtual_tokens", fmt::format("the {} rows of {}", embeddings->rows(), table));
  }
  return {.soft_prompt = std::move(embeddings)};
}

}  // namespace

PeftAdapter open_adapter(const std::filesystem::path& folder) {
  if (!is_listed(folder / kAdapterConfig)) fail(ErrorCode::not_found, "{} has no {}", folder.string(), kAdapterConfig);
  check_links(folder, kAdapterConfig);
  const Config config = Config::read(folder / kAdapterConfig);
  const std::string type = config.text("peft_type").value_or("missing");
  // P-tuning saves what its encoder gives, which is then a soft prompt like any other.
  if (type != "LORA" && type != "PROMPT_TUNING" && type != "P_TUNING") {
    fail(ErrorCode::unsupported, "{} is {:.100}; LORA, PROMPT_TUNING and P_TUNING are supported",
         config.describe("peft_type"), type);
  }
  if (const std::string task = config.text("task_type").value_or("CAUSAL_LM"); task != "CAUSAL_LM") {
    fail(ErrorCode::unsupported, "{} is {:.100}; only CAUSAL_LM is supported", config.describe("task_type"), task);
  }
  if (!is_listed(folder / kAdapterWeights) && is_listed(folder / "adapter_model.bin")) {
    fail(ErrorCode::unsupported,
         "{} has no {}, only a pickle file, which can run code when read: convert it to safetensors", folder.string(),
         kAdapterWeights);
  }
  const std::unique_ptr<Safetensors> tensors = open_safetensors_file(folder, kAdapterWeights);
  return type == "LORA" ? open_lora(config, *tensors) : open_soft_prompt(config, *tensors);
}

}  // namespace bolide
