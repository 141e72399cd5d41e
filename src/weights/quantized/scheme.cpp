#include "weights/quantized/scheme.h"

#include <algorithm>

#include "core/error.h"
#include "weights/folder.h"
#include "weights/quantized/settings.h"

namespace bolide {
namespace {

// A name stands for a layer or for all the layers in a module, by any run of its path's parts.
void leave_out(Scheme& scheme, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    scheme.rules.push_back({.pattern = [fits = glob_pattern("*." + name + ".*")](const std::string& path) {
      return fits("." + path + ".");
    }});
  }
}

void apply_to_products(Scheme& scheme, const LayerScheme& layer, const NamePattern& pattern = {}) {
  for (const LayerKind kind : {LayerKind::linear, LayerKind::conv1d}) scheme.rules.push_back({pattern, kind, layer});
}

int columns_in_group(const Config& settings, std::string_view key, int fallback) {
  return std::max(settings.integer(key, {.min = -1}).value_or(fallback), 0);
}

// Changes what `settings` mention.
LayerScheme with_gptq_settings(LayerScheme layer, const Config& settings) {
  if (settings.has("bits")) layer.format.code = integer_code(settings, "bits", {2, 3, 4, 8});
  layer.format.group = columns_in_group(settings, "group_size", layer.format.group);
  layer.format.has_offsets = !settings.flag("sym").value_or(!layer.format.has_offsets);
  layer.act_order = settings.flag("desc_act").value_or(layer.act_order) && !settings.equals("static_groups", "true");
  return layer;
}

Scheme read_gptq(const Config& settings) {
  for (const char* key : {"is_marlin_format", "rotation", "adapter"}) refuse_if_set(settings, key);
  choice_of(settings, "pack_dtype", "int32", {"int32"});
  const std::string version = choice_of(settings, settings.has("checkpoint_format") ? "checkpoint_format" : "format",
                                        "gptq", {"gptq", "gptq_v2"});
  const LayerScheme layer = with_gptq_settings(
      {.format = {integer_code(settings, "bits", {2, 3, 4, 8}), 128}, .zero_point_bias = version == "gptq"}, settings);

  Scheme scheme{.tool = Tool::gptq};
  if (!settings.flag("lm_head").value_or(false)) leave_out(scheme, {"lm_head"});
  if (const auto overrides = settings.object("dynamic")) {
    for (const std::string& key : overrides->keys()) {
      const bool has_sign = key.starts_with("-:") || key.starts_with("+:");
      const NamePattern pattern = regex_pattern(key.substr(has_sign ? 2 : 0), settings.describe("dynamic"));
      if (key.starts_with("-:")) {
        scheme.rules.push_back({.pattern = pattern});
      } else {
        apply_to_products(scheme, with_gptq_settings(layer, overrides->object(key).value()), pattern);
      }
    }
  }
  apply_to_products(scheme, layer);
  return scheme;
}

Scheme read_awq(const Config& settings) {
  choice_of(settings, settings.has("version") ? "version" : "format", "gemm", {"gemm"});
  if (settings.equals("backend", R"("llm-awq")")) choice_of(settings, "backend", "", {"autoawq"});
  if (!settings.flag("zero_point").value_or(true)) {
    fail(ErrorCode::unsupported, "{} is false; AWQ's gemm layout has zero points", settings.describe("zero_point"));
  }
  Scheme scheme{.tool = Tool::awq};
  leave_out(scheme, settings.texts("modules_to_not_convert"));
  leave_out(scheme, {"lm_head"});
  apply_to_products(scheme, {.format = {settings.has("bits") ? integer_code(settings, "bits", {4}) : Code::int4,
                                        columns_in_group(settings, "group_size", 128), true}});
  return scheme;
}

Scheme read_fp8(const Config& settings) {
  refuse_if_set(settings, "modules_to_convert");
  choice_of(settings, "fmt", "e4m3", {"e4m3"});
  choice_of(settings, "scale_fmt", "float", {"float"});
  LayerScheme layer{.format = {Code::fp8}, .block_rows = 0};
  if (settings.has("weight_block_size")) read_block(settings, "weight_block_size", layer);
  const bool is_static = choice_of(settings, "activation_scheme", "dynamic", {"dynamic", "static"}) == "static";
  layer.input = {.code = Code::fp8, .group = is_static ? 0 : layer.format.group, .is_static = is_static};

  Scheme scheme{.tool = Tool::fp8, .fp8_cache = settings.has("kv_cache_scheme")};
  choice_of(settings, "kv_cache_scheme", "static", {"static"});
  leave_out(scheme, settings.texts("modules_to_not_convert"));
  leave_out(scheme, settings.texts("ignored_layers"));
  leave_out(scheme, {"lm_head"});
  scheme.rules.push_back({.kind = LayerKind::linear, .layer = layer});
  return scheme;
}

LayerScheme model_optimizer_layer(const Config& settings) {
  const std::string algorithm = choice_of(settings, "quant_algo", "",
                                          {"fp8", "fp8_per_channel_per_token", "fp8_pb_wo", "w8a8_sq_per_channel",
                                           "w8a16", "w4a16_awq", "nvfp4", "nvfp4_awq", "w4a16_nvfp4"});
  if (algorithm == "fp8") return {.format = {Code::fp8}, .block_rows = 0, .input = InputRounding{.is_static = true}};
  if (algorithm == "fp8_per_channel_per_token") return {.format = {Code::fp8}, .input = InputRounding{}};
  if (algorithm == "w8a16") return {.format = {Code::int8}};
  if (algorithm.starts_with("w8a8")) {
    return {.format = {Code::int8}, .input = InputRounding{.code = Code::int8, .is_static = true}};
  }
  // In config.json the size of a group lies deeper.
  Config holder = settings;
  for (const char* key : {"config_groups", "group_0", "weights"}) holder = holder.object(key).value_or(holder);
  if (algorithm == "fp8_pb_wo") {
    const int side = holder.integer("group_size").value_or(settings.integer("group_size").value_or(128));
    return {.format = {Code::fp8, side}, .block_rows = side};
  }
  if (algorithm != "w4a16_awq") {
    if (columns_in_group(holder, "group_size", 16) != 16) holder.reject("group_size", "16 for NVFP4");
    return {.format = {Code::fp4, 16}, .fp4_input = algorithm.starts_with("nvfp4")};
  }
  refuse_if_set(settings, "has_zero_point");
  return {.format = {Code::int4, columns_in_group(settings.has("group_size") ? settings : holder, "group_size", 128)}};
}

bool model_optimizer_codes_cache(const Config& settings) {
  const char* key = settings.has("kv_cache_quant_algo") ? "kv_cache_quant_algo" : "kv_cache_scheme";
  if (!settings.has(key)) return false;
  if (settings.is_object(key)) {
    choice_of(*settings.object(key), "type", "", {"float"});
    integer_code(*settings.object(key), "num_bits", {8});
    return true;
  }
  return choice_of(settings, key, "", {"fp8", "none"}) == "fp8";
}

Scheme read_model_optimizer(const Config& settings) {
  Scheme scheme{.tool = Tool::model_optimizer, .fp8_cache = model_optimizer_codes_cache(settings)};
  leave_out(scheme, settings.texts("exclude_modules"));
  leave_out(scheme, settings.texts("ignore"));
  if (const auto layers = settings.object("quantized_layers")) {
    for (const std::string& path : layers->keys()) {
      scheme.rules.push_back(
          {.pattern = glob_pattern(path), .layer = model_optimizer_layer(layers->object(path).value())});
    }
  } else if (settings.has("quant_algo") || !scheme.fp8_cache) {
    scheme.rules.push_back({.kind = LayerKind::linear, .layer = model_optimizer_layer(settings)});
  }
  return scheme;
}

}  // namespace

std::optional<LayerScheme> Scheme::of(const std::string& path, LayerKind kind) const {
  for (const Rule& rule : rules) {
    if (rule.kind.value_or(kind) == kind && (!rule.pattern || rule.pattern(path))) return rule.layer;
  }
  return std::nullopt;
}

std::optional<Scheme> read_scheme(const std::filesystem::path& folder, const Config& config) {
  // Where both are there, this file says more than config.json.
  if (const auto file = folder / "hf_quant_config.json"; is_listed(file)) {
    const Config settings = Config::read(file);
    return read_model_optimizer(settings.object("quantization").value_or(settings));
  }
  std::optional<Config> settings = config.object("quantization_config");
  if (!settings) settings = config.object("compression_config");
  std::string_view implied = settings && settings->has("quant_algo") ? "modelopt" : "";
  if (const auto file = folder / "quantize_config.json"; !settings && is_listed(file)) {
    settings = Config::read(file);
    implied = "gptq";
  }
  if (!settings) return std::nullopt;

  const std::string method =
      choice_of(*settings, "quant_method", implied, {"compressed-tensors", "modelopt", "gptq", "awq", "fp8"});
  if (method == "modelopt") return read_model_optimizer(*settings);
  if (method == "gptq") return read_gptq(*settings);
  if (method == "awq") return read_awq(*settings);
  return method == "fp8" ? read_fp8(*settings) : read_compressed_tensors(*settings);
}

}  // namespace bolide
