// The kernels behind ops/adapter.h.
#pragma once

#include "backends/cuda/queue.h"
#include "core/dtype.h"
#include "ops/adapter_layout.h"
#include "ops/rank_classes.h"

namespace bolide::cuda {

// Each 512 bytes are two B operands of a warp's product, 16 bytes for each lane in turn. Of `down`, a lane holds 8
// columns of one rank; of `up`, two ranks of 4 features.
inline constexpr LowRankLayout kLowRankLayout{.down = {16, 32}, .up = {32, 8, 4, 2}};

struct LowRankProblem {
  DType dtype;
  LowRankShape shape;
  int group_count;
  const AdapterGroup* groups;
  bool reads_once;  // Few groups share an adapter, so its weights come from memory and not from L2.
  const void* x;
  void* y;
  bool has_high_ranks;
};

struct InsertProblem {
  DType dtype;
  int rows;
  int width;
  const std::byte* const* embeddings;
  void* x;
};

// The next kernel starts only once this one's inputs are complete. A row's sums have one order, whatever its step.
void launch_problem(Queue& queue, const LowRankProblem& problem);
void launch_problem(Queue& queue, const InsertProblem& problem);

}  // namespace bolide::cuda
