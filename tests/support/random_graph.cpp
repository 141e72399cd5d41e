#include "support/random_graph.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "ops/linear.h"
#include "ops/pointwise.h"
#include "ops/rotary.h"
#include "ops/rows.h"
#include "support/random_weights.h"

namespace bolide::test {

RandomGraph::RandomGraph(DType weights, DType activations)
    : weights_(weights), activations_(activations), expanded_(graph.add(Expand(), {}, "expand")) {}

template <class Kind>
ValueId RandomGraph::append(Kind op, std::vector<ValueId> inputs) {
  const std::string name = op.name() + "_" + std::to_string(graph.nodes.size());
  return graph.add(std::move(op), std::move(inputs), name).front();
}

ValueId RandomGraph::constant(std::vector<std::int64_t> shape, std::vector<float> values, DType dtype) {
  return graph.constant(converted(weight_from(next_name(), std::move(shape), std::move(values)), dtype));
}

ValueId RandomGraph::vector(int size, float deviation, float mean) {
  return constant({size}, random_.normals(size, deviation, mean), DType::f32);
}

ValueId RandomGraph::plain_matrix(int rows, int columns, std::vector<float> values) {
  for (int row = 0; edit_row && row < rows; ++row)
    edit_row(std::span(values).subspan(std::int64_t{row} * columns, columns), row);
  return constant({rows, columns}, std::move(values), weights_);
}

ValueId RandomGraph::coded_matrix(int rows, int columns, float deviation) {
  const Format& format = formats[coded_matrices_++ % formats.size()];
  return graph.constant(random_codes(random_, next_name(), weights_, rows, columns, format, deviation));
}

ValueId RandomGraph::matrix(int out, int in) {
  const float deviation = 1 / std::sqrt(static_cast<float>(in));
  if (!formats.empty()) return coded_matrix(out, in, deviation);
  return plain_matrix(out, in, random_.normals(std::int64_t{out} * in, deviation));
}

ValueId RandomGraph::table(int width, int rows) {
  return formats.empty() ? plain_table(width, rows) : coded_matrix(rows, width, 1);
}

ValueId RandomGraph::plain_table(int width, int rows) {
  std::vector<float> values;
  for (int row = 0; row < rows; ++row) {
    const float deviation = std::exp(0.15f * random_.normal()), mean = 0.15f * random_.normal();
    for (const float value : random_.normals(width, deviation, mean)) values.push_back(value);
  }
  return plain_matrix(rows, width, std::move(values));
}

ValueId RandomGraph::embed(ValueId table) { return append(Embed(activations_), {expanded_[Expand::tokens], table}); }

ValueId RandomGraph::round(ValueId x, const Rounding& how) { return append(Round(how), {x}); }

ValueId RandomGraph::permute_columns(ValueId x) {
  std::vector<std::int32_t> order(width_of(x));
  std::iota(order.begin(), order.end(), 0);
  random_.shuffle(order);
  const auto bytes = std::as_bytes(std::span(order));
  return append(
      PermuteColumns(),
      {x, graph.constant(weight_of_bytes(next_name(), DType::i32, {width_of(x)}, {bytes.begin(), bytes.end()}))});
}

ValueId RandomGraph::product_input(ValueId x) {
  if (!rounding) return x;
  if (std::exchange(unrounded_, x) != x) rounded_ = round(x, *rounding);
  return rounded_;
}

ValueId RandomGraph::linear(ValueId x, int out, bool bias) {
  return append(Linear(activations_),
                {product_input(x), matrix(out, width_of(x)), bias ? vector(out, 0.3f, 0) : kNoValue});
}

ValueId RandomGraph::norm(Norm::Kind kind, ValueId x, int group) {
  // Large enough that leaving it out shows in every type.
  constexpr float kEpsilon = 0.1f;
  const int size = group ? group : width_of(x);
  return append(Norm(kind, kEpsilon),
                {x, vector(size, 0.2f, 1), kind == Norm::layer ? vector(size, 0.3f, 0) : kNoValue});
}

ValueId RandomGraph::activate(Activation activation, ValueId x) { return append(Activate(activation), {x}); }

ValueId RandomGraph::add(ValueId a, ValueId b) { return append(Binary(Binary::add), {a, b}); }

ValueId RandomGraph::multiply(ValueId a, ValueId b) { return append(Binary(Binary::multiply), {a, b}); }

ValueId RandomGraph::gate(ValueId x, int out, Activation activation, bool bias) {
  const ValueId activated = activate(activation, linear(x, out, bias));
  return multiply(activated, linear(x, out, bias));
}

void RandomGraph::plan_for(const AttentionShape& shape) {
  if (planned_shape_ == shape) return;
  planned_shape_ = shape;
  plan_ = append(PlanAttention(shape), {});
  const int pairs = shape.head_size / 2;
  std::vector<float> frequencies(pairs);
  for (int pair = 0; pair < pairs; ++pair) frequencies[pair] = static_cast<float>(std::pow(1e4, -1.0 * pair / pairs));
  rotations_ = append(Rotations({.amplitude = 1.1f}), {constant({pairs}, frequencies, DType::f32)});
}

ValueId RandomGraph::attention(ValueId x, const AttentionOptions& options) {
  const AttentionShape& shape = options.shape;
  plan_for(shape);
  const auto heads = [&](int count) {
    ValueId y = linear(x, count * shape.head_size, options.bias);
    if (options.head_norms) y = norm(Norm::rms, y, shape.head_size);
    return options.rotate ? append(Rotate(), {y, rotations_}) : y;
  };
  const ValueId query = heads(shape.heads), key = heads(shape.kv_heads);
  return attend(query, key, linear(x, shape.kv_heads * shape.head_size, options.bias), options,
                1.1f / std::sqrt(static_cast<float>(shape.head_size)));
}

ValueId RandomGraph::attend(ValueId query, ValueId key, ValueId value, const AttentionOptions& options, float scale) {
  plan_for(options.shape);
  const StateSpec state{.index = states_++, .shape = options.shape, .dtype = weights_, .coding = options.coding};
  const ValueId appended = append(AppendKv(state), {query, key, value, expanded_[Expand::entries]});
  return append(Attend(state, scale), {appended, plan_});
}

ValueId RandomGraph::outputs_of(ValueId x) { return append(SelectOutputs(), {x}); }

ValueId RandomGraph::logits(ValueId x, ValueId table) { return append(Linear(DType::f32), {product_input(x), table}); }

void RandomGraph::sample(ValueId logits) { graph.add(Sample(), {logits}, "sample"); }

ValueId RandomGraph::model(int width, int layers, const AttentionOptions& options) {
  const Norm::Kind kind = options.rotate ? Norm::rms : Norm::layer;
  const ValueId tied = table(width);
  ValueId x = embed(tied);
  if (!options.rotate) x = add(x, append(Embed(activations_), {expanded_[Expand::positions], table(width, 1024)}));
  for (int layer = 0; layer < layers; ++layer) {
    x = add(x, linear(attention(norm(kind, x), options), width, options.bias));
    const ValueId normed = norm(kind, x);
    const ValueId hidden = options.rotate ? gate(normed, 3 * width)
                                          : activate(Activation::gelu_tanh, linear(normed, 4 * width, options.bias));
    x = add(x, linear(hidden, width, options.bias));
  }
  const ValueId result = logits(norm(kind, outputs_of(x)), tied);
  sample(result);
  return result;
}

}  // namespace bolide::test
