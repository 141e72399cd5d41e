// The matrix products behind Linear (see ops/linear.h), on packed weights (see tile/layout.h).
#pragma once

#include <cuda.h>

#include "backends/cuda/queue.h"
#include "backends/cuda/tile/kv_cache.h"
#include "backends/cuda/tile/layout.h"
#include "core/dtype.h"
#include "ops/activation.h"

namespace bolide::cuda {

enum class Epilogue { plain, gate, residual, append };

struct LinearProblem {
  BOLIDE_PORTABLE int strips() const { return divide_up(features, kStripRows); }
  BOLIDE_PORTABLE int tiles() const { return divide_up(strips(), kStripsPerTile); }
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

// The wide kernel's block multiplies `groups` tiles of 64 features by `tokens` rows of x.
struct LinearShape {
  static constexpr int kMostStages = 8;

  // A small block leaves room on its multiprocessor for a block of the next kernel.
  BOLIDE_PORTABLE constexpr bool is_small() const { return tokens <= 64; }
  // The tiles of depth in a stage. One thread cannot request 8 KB pieces fast enough.
  BOLIDE_PORTABLE constexpr int depth_tiles() const { return tokens <= 32 ? 2 : 1; }
  // The epilogue takes this many tokens at a time.
  BOLIDE_PORTABLE constexpr int chunk() const { return tokens <= 16 ? 16 : is_small() ? 32 : 64; }
  BOLIDE_PORTABLE constexpr int stage_bytes() const { return (groups * kTile + tokens) * depth_tiles() * kTile * 2; }
  BOLIDE_PORTABLE constexpr int fixed_bytes() const { return groups * chunk() * kTile * 4 + tokens * 4 + 256; }
  BOLIDE_PORTABLE constexpr int stages() const {
    const int fitting = ((is_small() ? 113 : 227) * 1024 - fixed_bytes()) / stage_bytes();
    return fitting < kMostStages ? fitting : kMostStages;
  }
  bool operator==(const LinearShape&) const = default;

  int tokens;
  int groups;
};
inline constexpr LinearShape kLinearShapes[] = {{16, 1}, {32, 1}, {64, 1}, {128, 1}, {128, 2}, {192, 2}, {256, 2}};

// A cluster either splits the depth or is a pair.
struct LinearTiling {
  LinearShape shape;
  int splits = 1;
  bool paired = false;  // Two blocks with different weights each load half of x for both.
  int blocks = 0;
  int tune = 1;
};

// A box has at most 256 elements in a row, so the copy engine sees a patch as 64-bit words.
inline constexpr int kPatchWords = kPatchElements / 4;

struct WideLinearParameters {
  CUtensorMap weight;  // Boxes of one patch from each of a block's strips.
  CUtensorMap x;       // Boxes of 64 columns by a block's tokens, or half of them if paired.
  LinearProblem problem;
  LinearTiling tiling;
};

// These two are for 16-bit types and a depth that is a multiple of 8.
void launch_narrow_linear(Queue& queue, const LinearProblem& problem);
void launch_wide_linear(Queue& queue, const WideLinearParameters& parameters);

// For any type and depth, without tensor cores and without `squares`.
void launch_plain_linear(Queue& queue, const LinearProblem& problem);

}  // namespace bolide::cuda
