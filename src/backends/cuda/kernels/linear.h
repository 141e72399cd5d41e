// The matrix products behind Linear (see ops/linear.h), on packed weights (see tile/layout.h).
#pragma once

#include <cuda.h>

#include "backends/cuda/queue.h"
#include "backends/cuda/tile/layout.h"
#include "core/dtype.h"
#include "ops/activation.h"

namespace bolide::cuda {

enum class Epilogue { plain, gate, residual, append };

struct LinearProblem {
  BOLIDE_PORTABLE int tiles() const { return pairing.tiles(features); }
  BOLIDE_PORTABLE int depth_tiles() const { return divide_up(depth, kTile); }

  DType dtype;
  int rows;
  int features;  // The weight's rows, before padding.
  int depth;
  Pairing pairing;
  const void* x;
  const void* weight;
  const float* squares;
  float epsilon;
  const float* bias;

  Epilogue epilogue;
  void* y;
  // plain, gate
  Activation activation;
  bool float32_result;
  // residual
  const void* residual;
  const float* next_gain;
  void* next_scaled;
  float* next_squares;
  // append
  const std::int32_t* entries;
  const float* rotations;
  KvCache cache;
};

// A block multiplies `groups` weight tiles by `tokens` rows of x. A cluster either splits the depth or is a pair.
struct LinearTiling {
  int tokens = 8;
  int groups = 1;
  int splits = 1;
  bool paired = false;  // Two blocks with different weights each load half of x for both.
  int stages = 0;
  int blocks = 0;
  int prefetch_bytes = 0;
};

// The kernels that exist. A block of a narrow one leaves room on its multiprocessor for a block of the next kernel.
struct LinearShape {
  static constexpr int kMostStages = 16;

  BOLIDE_PORTABLE constexpr bool is_narrow() const { return tokens <= 64; }
  // The epilogue takes this many tokens at a time.
  BOLIDE_PORTABLE constexpr int chunk() const { return tokens <= 16 ? 16 : is_narrow() ? 32 : 64; }
  BOLIDE_PORTABLE constexpr int stage_bytes() const { return (groups * kTile + tokens) * kTile * 2; }
  BOLIDE_PORTABLE constexpr int fixed_bytes() const { return groups * chunk() * kTile * 4 + tokens * 4 + 512; }
  constexpr int stages() const { return ((is_narrow() ? 113 : 227) * 1024 - fixed_bytes()) / stage_bytes(); }

  int tokens;
  int groups;
};
inline constexpr LinearShape kLinearShapes[] = {{8, 1},  {16, 1},  {32, 1},  {64, 1},
                                                {64, 2}, {128, 2}, {192, 2}, {256, 2}};

// For 16-bit types. `x` has boxes of 64 columns and `tokens` rows, or half as many if paired.
void launch_hopper_linear(Queue& queue, const LinearProblem& problem, const LinearTiling& tiling, const CUtensorMap& x);

// For any type and depth, without tensor cores and without `squares`.
void launch_plain_linear(Queue& queue, const LinearProblem& problem);

}  // namespace bolide::cuda
