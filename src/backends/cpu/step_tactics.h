// Tactics for the ops that read the step. They have nothing to vectorize, so the reference and the tuned path share
// them.
#pragma once

#include <memory>

#include "runtime/tactic.h"

namespace bolide::cpu {

std::unique_ptr<Kernel> make_expand(const Graph& graph, const Node& node);
std::unique_ptr<Kernel> make_rotations(const Graph& graph, const Node& node);
// The plan is empty: attention divides its work as it runs.
std::unique_ptr<Kernel> make_plan_attention(const Graph& graph, const Node& node);
std::unique_ptr<Kernel> make_select_outputs(const Graph& graph, const Node& node);
std::unique_ptr<Kernel> make_sample(const Graph& graph, const Node& node);

}  // namespace bolide::cpu
