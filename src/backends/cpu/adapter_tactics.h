// Tactics for the ops of ops/adapter.h.
#pragma once

#include <memory>

#include "runtime/tactic.h"

namespace bolide::cpu {

// Both matrices lie in the panels of simd/panel.h.
LowRankLayout low_rank_layout(DType dtype);

std::unique_ptr<Kernel> make_insert_embeddings(const Graph& graph, const Node& node);
std::unique_ptr<Kernel> make_reference_low_rank(const Graph& graph, const Node& node);
std::unique_ptr<Kernel> make_panel_low_rank(const Graph& graph, const Node& node);

}  // namespace bolide::cpu
