// What a fusion rule works with: who makes and uses each value, and a way to propose replacements.
#pragma once

#include <vector>

#include "ir/graph.h"
#include "runtime/tactic.h"

namespace bolide {

class Rewriter {
 public:
  // Looks at one node, and may replace it.
  using Rule = void (*)(Rewriter&, const Node&);

  // Shows the rule every node in turn, then removes what its replacements left unused.
  static void apply(Graph& graph, const Target& target, Rule rule);

  Graph& graph() const { return graph_; }

  // The node that makes `id`, if it is a `Kind` and nothing but the node being looked at needs `id`.
  template <class Kind>
  const Node* private_source(ValueId id) const {
    const Node* node = id != kNoValue && uses_[id] == 1 ? source(id) : nullptr;
    return node && node->as<Kind>() ? node : nullptr;
  }
  const Node* source(ValueId id) const { return sources_[id]; }

  struct Replacement {
    const Node* old;
    std::vector<Node> nodes;  // They take the old node's place in the order; none removes it.
  };
  // Makes all of the replacements if the target can run every new node, else none.
  void replace(std::vector<Replacement> replacements);

 private:
  Rewriter(Graph& graph, const Target& target);

  Graph& graph_;
  const Target& target_;
  std::vector<const Node*> sources_;
  std::vector<int> uses_;
  std::vector<Replacement> replacements_;  // By the old node's index; `old` is null where nothing changed.
};

}  // namespace bolide
