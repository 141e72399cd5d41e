// From a graph to a program: fuse, choose tactics and packings, plan memory. Nothing is timed and no weight is read.
#pragma once

#include "ir/graph.h"
#include "runtime/program.h"
#include "runtime/tactic.h"

namespace bolide {

// Fails with `unsupported` if the target has no tactic for a node.
Program compile(Graph graph, const Target& target, const StepLimits& limits);

}  // namespace bolide
