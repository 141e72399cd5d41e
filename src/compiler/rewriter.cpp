#include "compiler/rewriter.h"

#include <utility>

#include "compiler/passes.h"

namespace bolide {

Rewriter::Rewriter(Graph& graph, const Target& target)
    : graph_(graph),
      target_(target),
      sources_(graph.value_count()),
      uses_(graph.value_count()),
      replacements_(graph.nodes.size()) {
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) sources_[output] = &node;
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) ++uses_[input];
    }
  }
  for (const ValueId result : graph.results) ++uses_[result];
}

void Rewriter::replace(std::vector<Replacement> replacements) {
  for (const Replacement& replacement : replacements) {
    if (replacements_[replacement.old - graph_.nodes.data()].old) return;
    for (const Node& node : replacement.nodes) {
      if (!choose_tactic(graph_, node, target_).kernel) return;
    }
  }
  for (Replacement& replacement : replacements) {
    const auto index = replacement.old - graph_.nodes.data();
    replacements_[index] = std::move(replacement);
  }
}

void Rewriter::apply(Graph& graph, const Target& target, Rule rule) {
  Rewriter rewriter(graph, target);
  for (const Node& node : graph.nodes) rule(rewriter, node);

  std::vector<Node> nodes;
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Replacement& replacement = rewriter.replacements_[i];
    if (replacement.old) {
      nodes.insert(nodes.end(), replacement.nodes.begin(), replacement.nodes.end());
    } else {
      nodes.push_back(graph.nodes[i]);
    }
  }
  graph.nodes = std::move(nodes);
  remove_dead_nodes(graph);
}

}  // namespace bolide
