// MoveSinks (see ops/sinks.h).
#pragma once

#include "backends/cuda/queue.h"
#include "backends/cuda/tile/kv_cache.h"
#include "core/dtype.h"
#include "ops/step.h"

namespace bolide::cuda {

struct SinksProblem {
  DType dtype;
  int most_spans;
  const Step* step;
  const float* frequencies;
  KvCache cache;
};

void launch_problem(Queue& queue, const SinksProblem& problem);

}  // namespace bolide::cuda
