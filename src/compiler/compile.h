// From a graph to a program: fuse, choose tactics and packings, plan memory.  Nothing is timed.
#pragma once

#include "ir/graph.h"
#include "runtime/program.h"
#include "runtime/tactic.h"

namespace bolide {

struct CompileOptions {
  // Lets the back end pack bfloat16 weights into 12 bits, without loss, where that pays. Some rows of each are read.
  bool twelve_bit_weights = false;
  bool rolling_windows = false;  // Where the model allows them.
};

// Fails with `unsupported` if the target has no tactic for a node.
Program compile(Graph graph, const Target& target, const StepLimits& limits, const CompileOptions& options = {});

}  // namespace bolide
