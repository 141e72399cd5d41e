#include "nn/projection.h"

#include <algorithm>
#include <cstring>

#include "ops/linear.h"
#include "ops/norm.h"
#include "ops/quantize.h"

namespace bolide::nn {
namespace {

class ColumnOrder final : public Weight {
 public:
  ColumnOrder(std::string name, std::vector<std::int32_t> order)
      : Weight(std::move(name), DType::i32, {std::ssize(order)}), order_(std::move(order)) {}

  void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const override {
    std::memcpy(out, order_.data() + first_row, row_count * row_bytes());
  }

 private:
  std::vector<std::int32_t> order_;
};

ValueId scaled_constant(Graph& graph, ValueId id, const std::vector<float>& scales, const std::string& name) {
  std::vector<float> values(scales.size());
  graph.value(id).weight->read(0, std::ssize(values), reinterpret_cast<std::byte*>(values.data()));
  std::ranges::transform(values, scales, values.begin(), std::multiplies());
  return graph.constant(weight_from(name, {std::ssize(scales)}, std::move(values)));
}

// After a norm, the scales go into a copy of it. The compiler drops the original if nothing else uses it.
Value scale_columns(const Value& x, const std::vector<float>& scales, const std::string& name) {
  Graph& graph = x.network().graph();
  const Node source = *std::find_if(graph.nodes.rbegin(), graph.nodes.rend(),
                                    [&](const Node& node) { return std::ranges::count(node.outputs, x.id()); });
  if (!source.as<Norm>() || graph.type(source.input(Norm::gain)).width() != x.width()) {
    return x.then(Prescale(), {graph.constant(weight_from(name + ".gain", {x.width()}, scales))}, name);
  }
  std::vector<ValueId> constants = {scaled_constant(graph, source.input(Norm::gain), scales, name + ".gain")};
  if (source.has_input(Norm::bias)) {
    constants.push_back(scaled_constant(graph, source.input(Norm::bias), scales, name + ".bias"));
  }
  return Value(x.network(), source.input(Norm::x)).then(*source.as<Norm>(), constants, name);
}

template <class Number>
std::string bytes_of(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

Value prepared_input(const Scope& scope, Value x, const QuantizedLayer& layer) {
  Network& network = x.network();
  const auto once = [&](std::string_view step, const std::string& parameters, const auto& make) {
    const auto [entry, is_new] = network.derived_values().try_emplace({x.id(), std::string(step) + parameters});
    if (is_new) entry->second = make((scope / step).path()).id();
    x = Value(network, entry->second);
  };
  if (!layer.column_scales.empty()) {
    once("scaled_input", bytes_of(layer.column_scales),
         [&](const std::string& name) { return scale_columns(x, layer.column_scales, name); });
  }
  if (layer.rounding) {
    const Rounding how{layer.rounding->code, layer.rounding->group, layer.static_scale};
    once("rounded_input", bytes_of<double>({static_cast<double>(how.code), static_cast<double>(how.group), how.scale}),
         [&](const std::string& name) { return x.then(Round(how), {}, name); });
  }
  if (!layer.order.empty()) {
    once("permuted_input", bytes_of(layer.order), [&](const std::string& name) {
      const auto order = std::make_shared<ColumnOrder>(name + ".order", layer.order);
      return x.then(PermuteColumns(), {network.graph().constant(order)}, name);
    });
  }
  return x;
}

}  // namespace

std::optional<QuantizedLayer> take_quantized(const Scope& scope, const LayerShape& shape) {
  Network& network = scope.network();
  const QuantizedLayers* layers = network.checkpoint().quantized_layers();
  std::optional<QuantizedLayer> layer = layers ? layers->layer(scope.path(), shape) : std::nullopt;
  if (!layer) return std::nullopt;
  for (const std::string& name : layer->tensors) network.ignore(name);
  layer->weight = network.take(layer->weight, network.precision().weights);
  return layer;
}

Value project(const Scope& scope, const Value& x, const Projection& projection, DType result) {
  Graph& graph = x.network().graph();
  const Value input = prepared_input(scope, x, projection.layer);
  const QuantizedLayer& layer = projection.layer;
  Linear op(result);
  op.origin.parts = {{projection.module.empty() ? scope.path() : projection.module, projection.first_row,
                      static_cast<int>(layer.weight->rows())}};
  if (!layer.column_scales.empty()) op.origin.input_scales = std::make_shared<std::vector<float>>(layer.column_scales);
  return input.then(std::move(op),
                    {graph.constant(layer.weight), projection.bias ? graph.constant(projection.bias) : kNoValue},
                    scope.path());
}

}  // namespace bolide::nn
