// Packs a weight's rows as they arrive on the GPU, and reads rows back (see tile/weight_layout.h).
#pragma once

#include "backends/cuda/queue.h"
#include "backends/cuda/tile/weight_layout.h"
#include "core/dtype.h"
#include "core/format.h"

namespace bolide::cuda {

struct PackProblem {
  DType dtype;
  Format format;  // If the encoding is of codes.
  WeightLayout layout;
  int rows;
  int columns;
  const void* source;
  void* target;       // The first row's strip.
  float* row_scales;  // The first row's, for a product of codes.
  OverflowRows overflow;
};

struct EmbedProblem {
  DType dtype;
  WeightLayout layout;
  int rows;
  int width;  // A multiple of 8 if the table is encoded.
  const std::int32_t* indexes;
  const void* table;
  const std::uint8_t* overflow;
  void* out;
};

void launch_problem(Queue& queue, const PackProblem& problem);
void launch_problem(Queue& queue, const EmbedProblem& problem);

}  // namespace bolide::cuda
