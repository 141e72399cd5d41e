// Sinks are moved by conditional nodes, so a step in which no window rolls makes the same launches as ever.
#include <utility>

#include "compiler/passes.h"
#include "ops/rotary.h"
#include "ops/sinks.h"

namespace bolide {

void attach_sinks(Graph& graph) {
  std::vector<const Node*> sources(graph.value_count());
  std::vector<Node> moves;
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) sources[output] = &node;
    const auto* append = node.as<AppendKv>();
    if (!append) continue;
    const Node* rotate = sources[node.input(AppendKv::key)];
    if (!rotate || !rotate->as<Rotate>() || append->state.shape.window != 0) return;
    const ValueId frequencies = sources[rotate->input(Rotate::rotations)]->input(0);
    moves.push_back(graph.make(std::make_shared<MoveSinks>(append->state), {frequencies}, ""));
    moves.back().condition = MoveSinks::kCondition;
  }
  graph.nodes.insert(graph.nodes.begin(), moves.begin(), moves.end());
}

}  // namespace bolide
