// The fusion rules. Each proposes a merged node that keeps the old node's outputs; the target decides.
#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "compiler/passes.h"
#include "compiler/rewriter.h"
#include "core/quantized.h"
#include "ops/attention.h"
#include "ops/linear.h"
#include "ops/norm.h"
#include "ops/pointwise.h"
#include "ops/quantize.h"
#include "ops/rotary.h"

namespace bolide {
namespace {

Node with_input(Node node, std::size_t index, ValueId id) {
  if (index >= node.inputs.size()) node.inputs.resize(index + 1, kNoValue);
  node.inputs[index] = id;
  return node;
}

Node with_outputs(Node node, std::vector<ValueId> outputs) {
  node.outputs = std::move(outputs);
  return node;
}

template <class Kind, class Change>
Node with_op(Node node, Change change) {
  auto op = std::make_shared<Kind>(*node.as<Kind>());
  change(*op);
  node.op = std::move(op);
  return node;
}

const Node* bare_linear(const Rewriter& rewriter, ValueId id) {
  const Node* node = rewriter.private_source<Linear>(id);
  return node && !has_epilogue(*node) ? node : nullptr;
}

// Widens quantized weights to one format. Returns false if none holds them all.
bool share_format(std::vector<RowRun>& runs) {
  std::optional<Format> format = runs.front().source->format();
  for (const RowRun& run : runs) {
    const std::optional<Format>& own = run.source->format();
    if (own == format) continue;
    format = own && format ? common_format(*own, *format) : std::nullopt;
    if (!format) return false;
  }
  for (RowRun& run : runs) run.source = format ? widened(run.source, *format) : run.source;
  return true;
}

// One Linear whose result has the results of `parts` side by side. Its op is null unless they share their input.
Node merged_linear(Graph& graph, std::initializer_list<const Node*> parts) {
  const Node* first = *parts.begin();
  std::vector<RowRun> weights, biases;
  std::vector<LinearOrigin::Part> modules;
  bool has_bias = false;
  for (const Node* part : parts) {
    if (!part || part->input(Linear::x) != first->input(Linear::x)) return {};
    const WeightPtr& weight = graph.value(part->input(Linear::weight)).weight;
    const bool biased = part->has_input(Linear::bias);
    weights.push_back({weight, 0, weight->rows()});
    biases.push_back({biased ? graph.value(part->input(Linear::bias)).weight : nullptr, 0, weight->rows()});
    has_bias |= biased;
    std::ranges::copy(part->as<Linear>()->origin.parts, std::back_inserter(modules));
  }
  if (!share_format(weights)) return {};
  const std::string name = graph.value(first->outputs.front()).name + "+";
  const ValueId weight = graph.constant(join_rows(name + ".weight", std::move(weights)));
  const ValueId bias = has_bias ? graph.constant(join_rows(name + ".bias", std::move(biases))) : kNoValue;
  return with_op<Linear>(graph.make(first->op, {first->input(Linear::x), weight, bias}, name),
                         [&](Linear& op) { op.origin.parts = std::move(modules); });
}

void rotation_into_append(Rewriter& rewriter, const Node& node) {
  if (!node.as<AppendKv>()) return;
  const Node* query = rewriter.private_source<Rotate>(node.input(AppendKv::query));
  const Node* key = rewriter.private_source<Rotate>(node.input(AppendKv::key));
  if (!query || !key || query->input(Rotate::rotations) != key->input(Rotate::rotations)) return;
  Node fused = with_input(node, AppendKv::rotations, query->input(Rotate::rotations));
  fused.inputs[AppendKv::query] = query->input(Rotate::x);
  fused.inputs[AppendKv::key] = key->input(Rotate::x);
  rewriter.replace({{&node, {fused}}});
}

void head_norms_into_append(Rewriter& rewriter, const Node& node) {
  if (!node.as<AppendKv>()) return;
  const auto head_norm = [&](ValueId id) {
    const Node* norm = rewriter.private_source<Norm>(id);
    const bool fits =
        norm && norm->as<Norm>()->kind == Norm::rms && !norm->has_input(Norm::bias) &&
        rewriter.graph().type(norm->input(Norm::gain)).width() == node.as<AppendKv>()->state.shape.head_size;
    return fits ? norm : nullptr;
  };
  const Node *query = head_norm(node.input(AppendKv::query)), *key = head_norm(node.input(AppendKv::key));
  if (!query || !key || query->as<Norm>()->epsilon != key->as<Norm>()->epsilon) return;
  Node fused = with_op<AppendKv>(node, [&](AppendKv& op) { op.epsilon = query->as<Norm>()->epsilon; });
  fused = with_input(fused, AppendKv::key_gain, key->input(Norm::gain));
  fused.inputs[AppendKv::query_gain] = query->input(Norm::gain);
  fused.inputs[AppendKv::query] = query->input(Norm::x);
  fused.inputs[AppendKv::key] = key->input(Norm::x);
  rewriter.replace({{&node, {fused}}});
}

void merge_query_key_value(Rewriter& rewriter, const Node& node) {
  if (!node.as<AppendKv>()) return;
  const auto part = [&](std::size_t input) { return bare_linear(rewriter, node.input(input)); };
  const Node linear =
      merged_linear(rewriter.graph(), {part(AppendKv::query), part(AppendKv::key), part(AppendKv::value)});
  if (!linear.op) return;
  Node append = with_input(node, AppendKv::query, linear.outputs.front());
  append.inputs[AppendKv::key] = append.inputs[AppendKv::value] = kNoValue;
  rewriter.replace({{&node, {linear, append}}});
}

void append_into_linear(Rewriter& rewriter, const Node& node) {
  if (!node.as<AppendKv>() || node.has_input(AppendKv::key) || node.has_input(AppendKv::query_gain)) return;
  const Node* linear = bare_linear(rewriter, node.input(AppendKv::query));
  if (!linear) return;
  Node fused = with_op<Linear>(*linear, [&](Linear& op) { op.append = node.as<AppendKv>()->state; });
  fused = with_input(fused, Linear::entries, node.input(AppendKv::entries));
  fused = with_input(fused, Linear::rotations, node.input(AppendKv::rotations));
  rewriter.replace({{&node, {with_outputs(fused, node.outputs)}}});
}

bool is_binary(const Node& node, Binary::Kind kind) { return node.as<Binary>() && node.as<Binary>()->kind == kind; }

void gate_into_linear(Rewriter& rewriter, const Node& node) {
  if (!is_binary(node, Binary::multiply)) return;
  for (const int side : {0, 1}) {
    const Node* activate = rewriter.private_source<Activate>(node.input(side));
    if (!activate) continue;
    const Node linear = merged_linear(
        rewriter.graph(), {bare_linear(rewriter, activate->input(0)), bare_linear(rewriter, node.input(1 - side))});
    if (!linear.op) continue;
    const Node fused = with_op<Linear>(linear, [&](Linear& op) {
      op.gated = true;
      op.activation = activate->as<Activate>()->activation;
    });
    rewriter.replace({{&node, {with_outputs(fused, node.outputs)}}});
  }
}

void activation_into_linear(Rewriter& rewriter, const Node& node) {
  const Node* linear = node.as<Activate>() ? bare_linear(rewriter, node.input(0)) : nullptr;
  if (!linear) return;
  const Node fused = with_op<Linear>(*linear, [&](Linear& op) { op.activation = node.as<Activate>()->activation; });
  rewriter.replace({{&node, {with_outputs(fused, node.outputs)}}});
}

void residual_into_linear(Rewriter& rewriter, const Node& node) {
  if (!is_binary(node, Binary::add)) return;
  for (const int side : {1, 0}) {
    if (const Node* linear = bare_linear(rewriter, node.input(side))) {
      const Node fused = with_input(*linear, Linear::residual, node.input(1 - side));
      rewriter.replace({{&node, {with_outputs(fused, node.outputs)}}});
    }
  }
}

void rounding_into_linear(Rewriter& rewriter, const Node& node) {
  const Node* round = node.as<Linear>() ? rewriter.private_source<Round>(node.input(Linear::x)) : nullptr;
  if (!round || round->as<Round>()->rounding.group != 0) return;
  Graph& graph = rewriter.graph();
  const Rounding& rounding = round->as<Round>()->rounding;
  const Node quantize = graph.make(std::make_shared<Quantize>(rounding), round->inputs,
                                   graph.value(round->outputs.front()).name + ".codes");
  Node fused = with_op<Linear>(node, [&](Linear& op) { op.x_code = rounding.code; });
  fused = with_input(fused, Linear::x_scales, quantize.outputs[Quantize::scales]);
  fused.inputs[Linear::x] = quantize.outputs[Quantize::codes];
  rewriter.replace({{round, {quantize}}, {&node, {fused}}});
}

const Node* norm_of_whole_rows(const Rewriter& rewriter, ValueId id) {
  const Node* norm = rewriter.private_source<Norm>(id);
  const Graph& graph = rewriter.graph();
  return norm && graph.type(norm->input(Norm::gain)).width() == graph.type(id).width() ? norm : nullptr;
}

void norm_into_quantize(Rewriter& rewriter, const Node& node) {
  const Node* norm = node.as<Quantize>() ? norm_of_whole_rows(rewriter, node.input(Quantize::x)) : nullptr;
  if (!norm) return;
  Node fused = with_op<Quantize>(node, [&](Quantize& op) { op.norm = *norm->as<Norm>(); });
  fused.inputs = norm->inputs;
  rewriter.replace({{&node, {fused}}});
}

// Divides a gain by the power of two that brings its largest magnitude just below 1, and returns that power. A row that
// is not normalized yet then stays within its type's range when it is multiplied by the gain.
float take_out_factor(Graph& graph, ValueId& gain) {
  const Weight& weight = *graph.value(gain).weight;
  std::vector<float> values(weight.rows());
  weight.read(0, weight.rows(), reinterpret_cast<std::byte*>(values.data()));
  int exponent = 0;
  std::frexp(std::ranges::max(values, {}, [](float value) { return std::abs(value); }), &exponent);
  for (float& value : values) value = std::ldexp(value, -exponent);
  gain = graph.constant(weight_from(weight.name(), weight.shape(), std::move(values)));
  return std::ldexp(1.0F, exponent);
}

// A row's scale commutes with the product, so the Linear can apply it to its result.
void norm_into_linear(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const Node* norm = node.as<Linear>() ? norm_of_whole_rows(rewriter, node.input(Linear::x)) : nullptr;
  if (!norm || norm->as<Norm>()->kind != Norm::rms || norm->has_input(Norm::bias)) return;
  ValueId gain = norm->input(Norm::gain);
  const float factor = graph.type(norm->input(Norm::x)).dtype == DType::f16 ? take_out_factor(graph, gain) : 1;
  const Node prescale = graph.make(std::make_shared<Prescale>(), {norm->input(Norm::x), gain},
                                   graph.value(norm->outputs.front()).name + ".prescaled");
  Node fused = with_op<Linear>(node, [&](Linear& op) {
    op.epsilon = norm->as<Norm>()->epsilon;
    op.gain_factor = factor;
  });
  fused = with_input(fused, Linear::squares, prescale.outputs[Prescale::squares]);
  fused.inputs[Linear::x] = prescale.outputs[Prescale::scaled];
  rewriter.replace({{norm, {prescale}}, {&node, {fused}}});
}

void prescale_into_linear(Rewriter& rewriter, const Node& node) {
  const Node* linear = node.as<Prescale>() ? rewriter.source(node.input(Prescale::x)) : nullptr;
  if (!linear || !linear->as<Linear>() || !linear->has_input(Linear::residual)) return;
  Node fused = with_input(*linear, Linear::next_gain, node.input(Prescale::gain));
  fused.outputs.insert(fused.outputs.end(), node.outputs.begin(), node.outputs.end());
  rewriter.replace({{linear, {fused}}, {&node, {}}});
}

// Only a fixed scale is known before the whole row is.
void quantize_into_source(Rewriter& rewriter, const Node& node) {
  const Quantize* op = node.as<Quantize>();
  if (!op || op->rounding.scale == 0 || op->norm) return;
  const auto fuse_into = [&]<class Kind>(const Node& source) {
    const Node fused = with_op<Kind>(source, [&](Kind& changed) { changed.rounding = op->rounding; });
    rewriter.replace({{&node, {with_outputs(fused, node.outputs)}}});
  };
  const ValueId x = node.input(Quantize::x);
  if (const Node* linear = rewriter.private_source<Linear>(x); linear && linear->as<Linear>()->gated) {
    fuse_into.operator()<Linear>(*linear);
  } else if (const Node* attend = rewriter.private_source<Attend>(x)) {
    fuse_into.operator()<Attend>(*attend);
  }
}

}  // namespace

void fuse_fixed_rounding(Graph& graph, const Target& target) { Rewriter::apply(graph, target, quantize_into_source); }

void fuse(Graph& graph, const Target& target) {
  for (const Rewriter::Rule rule : {rotation_into_append, head_norms_into_append, merge_query_key_value,
                                    append_into_linear, gate_into_linear, activation_into_linear, residual_into_linear,
                                    rounding_into_linear, norm_into_quantize, norm_into_linear, prescale_into_linear}) {
    Rewriter::apply(graph, target, rule);
  }
}

}  // namespace bolide
