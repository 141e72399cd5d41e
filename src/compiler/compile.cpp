#include "compiler/compile.h"

#include <algorithm>
#include <utility>

#include "compiler/passes.h"
#include "core/error.h"
#include "core/twelve_bits.h"
#include "ops/linear.h"
#include "ops/rows.h"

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

void allow_twelve_bits(Graph& graph) {
  for (Node& node : graph.nodes) {
    const auto allow = [&]<class Kind>(const Kind* op, std::size_t input) {
      if (!op || !twelve_bits_pay(*graph.value(node.input(input)).weight)) return;
      const auto changed = std::make_shared<Kind>(*op);
      changed->twelve_bits = true;
      node.op = changed;
    };
    allow(node.as<Linear>(), Linear::weight);
    allow(node.as<Embed>(), Embed::table);
  }
}

Launch choose_tactic(const Graph& graph, const Node& node, const Target& target) {
  for (const Tactic& tactic : target.tactics) {
    if (auto kernel = tactic.make(graph, node)) return {.tactic = tactic.name, .kernel = std::move(kernel)};
  }
  return {};
}

Program compile(Graph graph, const Target& target, const StepLimits& limits, const CompileOptions& options) {
  remove_dead_nodes(graph);
  if (options.rolling_windows) attach_sinks(graph);
  fuse(graph, target);
  if (options.twelve_bit_weights) allow_twelve_bits(graph);
  if (limits.adapters) attach_adapters(graph);
  fuse_fixed_rounding(graph, target);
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
