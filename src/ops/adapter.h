// The ops through which adapters enter a step. Only the compiler makes them, and only steps that need them run them.
#pragma once

#include "ops/adapter_layout.h"
#include "ops/linear.h"

namespace bolide {

// The addend of the Linear that follows it: B A x for each part, by the row's adapter. Zero where a row has none.
struct LowRank final : Op {
  std::string name() const override { return "low_rank"; }
  std::vector<Type> infer(const InputTypes& inputs) const override {
    std::int64_t features = 0;
    for (const LinearOrigin::Part& part : origin.parts) features += part.rows;
    return {{inputs[0].dtype, {inputs[0].shape.front(), features}}};
  }

  int site = 0;                // Its entry in each adapter's image.
  DType weights = DType::f32;  // Of the images.
  LinearOrigin origin;
};

// Overwrites, in place, the rows of its input for which the step brings an embedding.
struct InsertEmbeddings final : Op {
  static constexpr std::uint32_t kCondition = 1;

  std::string name() const override { return "insert_embeddings"; }
  std::vector<Type> infer(const InputTypes& inputs) const override {
    inputs.expect(0, {inputs[0].dtype, {Symbol::rows, inputs[0].width()}});
    return {};
  }
  bool writes_state() const override { return true; }
};

inline LowRankShape low_rank_shape(const Graph& graph, const Node& node) {
  const LowRank& op = *node.as<LowRank>();
  const Type& x = graph.type(node.input(0));
  LowRankShape shape{.site = op.site,
                     .depth = static_cast<int>(x.width()),
                     .features = static_cast<int>(graph.type(node.outputs.front()).width()),
                     .on_outputs = x.shape.front().symbol == Symbol::outputs};
  for (std::size_t i = 0; i < op.origin.parts.size(); ++i) shape.part_features[i] = op.origin.parts[i].rows;
  return shape;
}

}  // namespace bolide
