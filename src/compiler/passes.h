// The compiler's passes, in the order that they run.
#pragma once

#include "ir/graph.h"
#include "runtime/program.h"
#include "runtime/tactic.h"

namespace bolide {

// Removes nodes that write no state and whose outputs nothing uses.
void remove_dead_nodes(Graph& graph);

// Puts a MoveSinks for each state first, if all keys are rotated and no layer has a window.
void attach_sinks(Graph& graph);

// Merges nodes wherever the target can run the merged node. The graph's results stay as they are.
void fuse(Graph& graph, const Target& target);

// Marks the Linear and Embed nodes whose weights are worth packing into 12 bits.
void allow_twelve_bits(Graph& graph);

// Gives each Linear that stands for a checkpoint's modules a LowRank addend, and lets embeddings replace tokens.
void attach_adapters(Graph& graph);

// Lets a gated product or attention write the codes that the next product reads, if nothing else needs its values.
void fuse_fixed_rounding(Graph& graph, const Target& target);

// The first of the target's tactics that can run the node; its kernel is null if there is none.
Launch choose_tactic(const Graph& graph, const Node& node, const Target& target);

// Gives every operand of the program's launches its place.
void plan_memory(Program& program);

}  // namespace bolide
