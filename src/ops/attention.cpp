#include "ops/attention.h"

#include "core/error.h"

namespace bolide {

std::vector<Type> AppendKv::infer(const InputTypes& inputs) const {
  const AttentionShape& shape = state.shape;
  if (shape.kv_heads <= 0 || shape.heads % shape.kv_heads != 0) {
    fail(ErrorCode::invalid_argument, "{} query heads cannot share {} key heads evenly", shape.heads, shape.kv_heads);
  }
  const auto rows_of = [&](std::int64_t width) { return Type{inputs[query].dtype, {Symbol::rows, width}}; };
  inputs.expect(query, rows_of(shape.query_width() + (inputs.optional(key) ? 0 : 2 * shape.kv_width())));
  inputs.expect(key, rows_of(shape.kv_width()));
  inputs.expect(value, rows_of(shape.kv_width()));
  inputs.expect(entries, {DType::i32, {Symbol::rows}});
  inputs.expect(rotations, {DType::f32, {Symbol::rows, shape.head_size}});
  inputs.expect(query_gain, {DType::f32, {shape.head_size}});
  inputs.expect(key_gain, {DType::f32, {shape.head_size}});
  return {rows_of(shape.query_width())};
}

std::vector<Type> Attend::infer(const InputTypes& inputs) const {
  inputs.expect(query, {inputs[query].dtype, {Symbol::rows, state.shape.query_width()}});
  inputs.expect(plan, {DType::opaque, {}});
  if (rounding) return Quantize(*rounding).infer(InputTypes({&inputs[query]}));
  return {inputs[query]};
}

std::vector<StateSpec> states_of(const Graph& graph) {
  std::vector<StateSpec> states;
  for (const Node& node : graph.nodes) {
    if (const auto* attend = node.as<Attend>()) {
      if (attend->state.index >= std::ssize(states)) states.resize(attend->state.index + 1);
      states[attend->state.index] = attend->state;
    }
  }
  return states;
}

}  // namespace bolide
