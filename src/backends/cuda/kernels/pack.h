// Packs a weight's rows as they arrive on the GPU (see tile/layout.h).
#pragma once

#include "backends/cuda/queue.h"
#include "core/dtype.h"

namespace bolide::cuda {

// The Constant::packing of a weight that is laid out in strips.
inline constexpr int kStripPacking = 1;

// `target` is the start of a strip.
struct PackProblem {
  DType dtype;
  int rows;
  int columns;
  const void* source;
  void* target;
};

void launch_problem(Queue& queue, const PackProblem& problem);

}  // namespace bolide::cuda
