// The settings of compressed-tensors, which LLM Compressor writes.
#include <map>

#include "core/error.h"
#include "weights/quantized/settings.h"

namespace bolide {
namespace {

constexpr std::initializer_list<int> kPackedBits = {2, 3, 4, 5, 6, 8}, kByteBits = {8};

bool is_float_type(const Config& numbers) { return choice_of(numbers, "type", "int", {"int", "float"}) == "float"; }

Code float_code(const Config& numbers) {
  return integer_code(numbers, "num_bits", {4, 8}) == Code::int4 ? Code::fp4 : Code::fp8;
}

std::string strategy_of(const Config& numbers, std::initializer_list<std::string_view> supported) {
  const int group = numbers.integer("group_size", {.min = -1}).value_or(0);
  return choice_of(numbers, "strategy", group > 0 ? "group" : group < 0 ? "channel" : "tensor", supported);
}

int group_of(const Config& numbers) {
  if (!numbers.has("group_size")) numbers.reject("group_size", "a number of columns");
  return *numbers.integer("group_size");
}

void require_symmetry(const Config& numbers) {
  if (!numbers.flag("symmetric").value_or(true)) {
    fail(ErrorCode::unsupported, "{} is false; only integer weights may have zero points",
         numbers.describe("symmetric"));
  }
}

LayerScheme read_weights(const Config& weights, const std::string& format) {
  refuse_if_set(weights, "dynamic");
  LayerScheme layer{.packed = format == "pack-quantized"};
  if (is_float_type(weights)) {
    require_symmetry(weights);
    layer.format.code = float_code(weights);
  } else {
    layer.format.code = integer_code(weights, "num_bits", layer.packed ? kPackedBits : kByteBits);
    layer.format.has_offsets = !weights.flag("symmetric").value_or(true);
  }
  const bool is_fp4 = layer.format.code == Code::fp4;
  if (is_fp4 != format.ends_with("fp4-pack-quantized") || (layer.packed && !is_integer(layer.format.code))) {
    weights.reject("type", fmt::format("one that the format {} stores, with as many bits", format));
  }

  const std::string strategy = is_fp4 ? strategy_of(weights, {format.starts_with("nv") ? "tensor_group" : "group"})
                                      : strategy_of(weights, {"tensor", "channel", "group", "block"});
  if (strategy == "tensor") layer.block_rows = 0;
  if (strategy == "block") read_block(weights, "block_structure", layer);
  if (strategy.ends_with("group")) layer.format.group = group_of(weights);
  if (const int size = strategy == "group" ? 32 : 16; is_fp4 && layer.format.group != size) {
    weights.reject("group_size", fmt::format("{} for {}", size, format));
  }
  layer.act_order = weights.equals("actorder", "true") || weights.equals("actorder", R"("group")") ||
                    weights.equals("actorder", R"("dynamic")");
  return layer;
}

void read_input(const Config& input, LayerScheme& layer) {
  require_symmetry(input);
  const Code code = is_float_type(input) ? float_code(input) : integer_code(input, "num_bits", {8});
  layer.fp4_input = code == Code::fp4;
  if (layer.fp4_input) return;
  if (!input.flag("dynamic").value_or(false)) {
    strategy_of(input, {"tensor"});
    layer.input = {.code = code, .is_static = true};
    return;
  }
  // A scale over a whole batch would make a request depend on its neighbours, so each token has its own.
  const bool grouped = strategy_of(input, {"tensor", "token", "group"}) == "group";
  layer.input = {.code = code, .group = grouped ? group_of(input) : 0};
}

LayerScheme read_group(const Config& settings, const Config& group) {
  refuse_if_set(group, "output_activations");
  const std::string format = choice_of(group.has("format") ? group : settings, "format", "",
                                       {"float-quantized", "int-quantized", "naive-quantized", "pack-quantized",
                                        "nvfp4-pack-quantized", "mxfp4-pack-quantized"});
  const std::optional<Config> weights = group.object("weights");
  if (!weights) {
    fail(ErrorCode::unsupported, "{} is missing; activations alone cannot be quantized", group.describe("weights"));
  }
  LayerScheme layer = read_weights(*weights, format);
  if (const auto input = group.object("input_activations")) read_input(*input, layer);
  return layer;
}

// A target is a regular expression, a class or a path. Where several fit, paths come first and classes last.
struct Target {
  auto operator<=>(const Target&) const = default;

  enum { path, regex, kind } sort;
  std::string text;
};

std::optional<LayerKind> kind_named(std::string_view name) {
  if (name == "Linear") return LayerKind::linear;
  if (name == "Embedding") return LayerKind::embedding;
  return std::nullopt;
}

Target target_of(const std::string& text) {
  return {text.starts_with("re:") ? Target::regex : kind_named(text) ? Target::kind : Target::path, text};
}

Scheme::Rule rule_for(const Target& target, const std::optional<LayerScheme>& layer, const std::string& what) {
  if (target.sort == Target::kind) return {.kind = kind_named(target.text), .layer = layer};
  if (target.sort == Target::regex) return {.pattern = regex_pattern(target.text.substr(3), what), .layer = layer};
  return {.pattern = [name = target.text](const std::string& path) { return path == name; }, .layer = layer};
}

void check_cache(const Config& cache) {
  choice_of(cache, "type", "int", {"float"});
  integer_code(cache, "num_bits", {8});
  strategy_of(cache, {"tensor"});
  require_symmetry(cache);
  refuse_if_set(cache, "dynamic");
}

}  // namespace

Scheme read_compressed_tensors(const Config& settings) {
  refuse_if_set(settings, "transform_config");
  if (const auto sparsity = settings.object("sparsity_config")) choice_of(*sparsity, "format", "dense", {"dense"});

  Scheme scheme{.tool = Tool::compressed_tensors};
  for (const std::string& ignored : settings.texts("ignore")) {
    scheme.rules.push_back(rule_for(target_of(ignored), std::nullopt, settings.describe("ignore")));
  }
  std::map<Target, Scheme::Rule> rules;
  if (const auto groups = settings.object("config_groups")) {
    for (const std::string& name : groups->keys()) {
      const Config group = groups->object(name).value();
      const LayerScheme layer = read_group(settings, group);
      for (const std::string& text : group.texts("targets")) {
        rules[target_of(text)] = rule_for(target_of(text), layer, group.describe("targets"));
      }
    }
  }
  for (auto& [target, rule] : rules) scheme.rules.push_back(std::move(rule));
  if (const auto cache = settings.object("kv_cache_scheme")) {
    check_cache(*cache);
    scheme.fp8_cache = true;
  }
  return scheme;
}

}  // namespace bolide
