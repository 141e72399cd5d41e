#include "compiler/compile.h"

#include <algorithm>
#include <utility>

#include "compiler/passes.h"
#include "core/error.h"

namespace bolide {

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> used(graph.value_count());
  for (const ValueId result : graph.results) used[result] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->op->writes_state() || std::ranges::any_of(node->outputs, [&](ValueId id) { return bool{used[id]}; })) {
      for (const ValueId input : node->inputs) {
        if (input != kNoValue) used[input] = true;
      }
    } else {
      node->op = nullptr;
    }
  }
  std::erase_if(graph.nodes, [](const Node& node) { return !node.op; });
}

Launch choose_tactic(const Graph& graph, const Node& node, const Target& target) {
  for (const Tactic& tactic : target.tactics) {
    if (auto kernel = tactic.make(graph, node)) return {.tactic = tactic.name, .kernel = std::move(kernel)};
  }
  return {};
}

Program compile(Graph graph, const Target& target, const StepLimits& limits) {
  remove_dead_nodes(graph);
  fuse(graph, target);
  graph.verify();

  Program program{.states = states_of(graph), .limits = limits, .page_size = target.page_size};
  for (const Node& node : graph.nodes) {
    if (!program.launches.emplace_back(choose_tactic(graph, node, target)).kernel) {
      fail(ErrorCode::unsupported, "the {} back end cannot run {}", target.name, to_string(graph, node));
    }
  }
  program.graph = std::move(graph);
  plan_memory(program);
  return program;
}

}  // namespace bolide
