#include "nn/layers.h"

#include <utility>

#include "core/error.h"
#include "core/log.h"
#include "ops/norm.h"
#include "ops/pointwise.h"
#include "weights/quantized/nearest.h"
#include "weights/recipes.h"

namespace bolide::nn {
namespace {

constexpr std::pair<std::string_view, Activation> kActivationNames[] = {
    {"silu", Activation::silu},
    {"swish", Activation::silu},
    {"gelu", Activation::gelu},
    {"gelu_python", Activation::gelu},
    {"gelu_new", Activation::gelu_tanh},
    {"gelu_fast", Activation::gelu_tanh},
    {"gelu_accurate", Activation::gelu_tanh},
    {"gelu_pytorch_tanh", Activation::gelu_tanh},
    {"gelu_python_tanh", Activation::gelu_tanh},
    {"relu", Activation::relu},
};

ValueId constant_for(const Value& x, const WeightPtr& weight) {
  return weight ? x.network().graph().constant(weight) : kNoValue;
}

Projection take_linear(const Scope& scope, std::int64_t in, std::int64_t out, LinearOptions options) {
  options.transposed &= scope.network().checkpoint().keeps_transposes();
  // First, since a quantized layer accounts for a stored bias of zeros.
  const WeightPtr bias = options.bias ? scope.vector("bias", out) : nullptr;
  auto layer = take_quantized(scope, {out, in, options.transposed ? LayerKind::conv1d : LayerKind::linear});
  if (!layer) {
    WeightPtr weight =
        options.transposed ? transposed(scope.matrix("weight", in, out)) : scope.matrix("weight", out, in);
    if (const auto& format = scope.network().precision().quantize) weight = rounded_to_nearest(weight, *format);
    layer = {.weight = weight};
  }
  return {std::move(*layer), bias};
}

}  // namespace

Value operator+(const Value& left, const Value& right) {
  return left.then(Binary(Binary::add), {right.id()}, right.name() + ".added");
}

Value operator*(const Value& left, const Value& right) {
  return left.then(Binary(Binary::multiply), {right.id()}, right.name() + ".multiplied");
}

Value activate(const Value& x, Activation activation) {
  return x.then(Activate(activation), {}, x.name() + ".activated");
}

Activation read_activation(const Config& config, std::string_view key, Activation fallback) {
  const std::optional<std::string> found = config.text(key);
  if (!found) return fallback;
  std::string supported;
  for (const auto& [name, activation] : kActivationNames) {
    if (name == *found) return activation;
    supported.append(supported.empty() ? "" : ", ").append(name);
  }
  fail(ErrorCode::unsupported, "{} is {}; the supported activations are {}", config.describe(key), *found, supported);
}

Value embed(const Scope& scope, const Value& indexes, const WeightPtr& table) {
  return indexes.then(Embed(scope.network().precision().activations), {constant_for(indexes, table)}, scope.path());
}

Value linear(const Scope& scope, const Value& x, std::int64_t width, LinearOptions options) {
  return project(scope, x, take_linear(scope, x.width(), width, options), scope.network().precision().activations);
}

std::vector<Value> split_linear(const Scope& scope, const Value& x, const std::vector<std::string_view>& parts,
                                std::int64_t part_width, LinearOptions options) {
  const Projection whole = take_linear(scope, x.width(), std::ssize(parts) * part_width, options);
  std::vector<Value> results;
  for (const std::string_view name : parts) {
    const Scope part = scope / name;
    const auto slice = [&](const WeightPtr& source, std::string_view kind) {
      return source ? join_rows((part / kind).path(), {{source, std::ssize(results) * part_width, part_width}})
                    : nullptr;
    };
    Projection own{whole.layer, slice(whole.bias, "bias"), scope.path(),
                   static_cast<int>(std::ssize(results) * part_width)};
    own.layer.weight = slice(whole.layer.weight, "weight");
    results.push_back(project(part, x, own, scope.network().precision().activations));
  }
  return results;
}

Value gated_mlp(const Scope& scope, const Value& x, std::int64_t inner_width, Activation activation,
                LinearOptions options) {
  const Value gate = activate(linear(scope / "gate_proj", x, inner_width, options), activation);
  return linear(scope / "down_proj", gate * linear(scope / "up_proj", x, inner_width, options), x.width(), options);
}

Value rms_norm(const Scope& scope, const Value& x, float epsilon, std::int64_t group) {
  const WeightPtr gain = scope.vector("weight", group ? group : x.width());
  return x.then(Norm(Norm::rms, epsilon), {constant_for(x, gain)}, scope.path());
}

Value layer_norm(const Scope& scope, const Value& x, float epsilon) {
  const WeightPtr gain = scope.vector("weight", x.width()), bias = scope.vector("bias", x.width());
  return x.then(Norm(Norm::layer, epsilon), {constant_for(x, gain), constant_for(x, bias)}, scope.path());
}

TokenTables token_tables(const Scope& embedding, const Scope& head, TokenTableOptions options) {
  const auto take = [&](const Scope& scope, LayerKind kind) {
    auto layer = take_quantized(scope, {options.vocabulary, options.width, kind});
    return layer ? *layer : QuantizedLayer{.weight = scope.matrix("weight", options.vocabulary, options.width)};
  };
  const auto take_head = [&] { return Projection{take(head, LayerKind::linear)}; };
  const auto take_table = [&](const Scope& scope) {
    const QuantizedLayer layer = take(scope, LayerKind::embedding);
    if (!layer.order.empty()) fail(ErrorCode::unsupported, "{} cannot be looked up in act-order", scope.path());
    return layer.weight;
  };
  const auto stores_codes = [](const Scope& scope) { return scope.stores("weight_scale") || scope.stores("qweight"); };
  const std::string head_name = (head / "weight").path();
  if (!options.tied || stores_codes(head)) {
    if (embedding.stores("weight") && !head.stores("weight") && !stores_codes(head)) {
      fail(ErrorCode::corrupt, "the checkpoint lacks {}, which it needs because tie_word_embeddings is false",
           head_name);
    }
    return {take_table(embedding), take_head()};
  }
  if (stores_codes(embedding) && head.stores("weight")) return {take_table(embedding), take_head()};

  const WeightPtr table = take_table(head.stores("weight") && !embedding.stores("weight") ? head : embedding);
  if (head.stores("weight") && embedding.stores("weight")) {
    const WeightPtr copy = head.network().checkpoint().weight(head_name, table->shape());
    if (!same_values(*table, *converted(copy, table->dtype()))) {
      log(LogLevel::warning, "tie_word_embeddings is true, but {} differs from {}; both are used", head_name,
          table->name());
      return {table, take_head()};
    }
    head.ignore("weight");
  }
  return {table, {{.weight = table}}};
}

Value logits(const Scope& scope, const Value& x, const Projection& head) { return project(scope, x, head, DType::f32); }

}  // namespace bolide::nn
