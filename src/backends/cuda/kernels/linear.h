// The matrix products behind Linear (see ops/linear.h), on packed weights (see tile/weight_layout.h).
#pragma once

#include <cuda.h>

#include "backends/cuda/queue.h"
#include "backends/cuda/tile/kv_cache.h"
#include "backends/cuda/tile/weight_layout.h"
#include "core/dtype.h"
#include "ops/activation.h"

namespace bolide::cuda {

enum class Epilogue { plain, gate, residual, append };

struct LinearProblem {
  BOLIDE_PORTABLE int strips() const { return divide_up(features, kStripRows); }
  BOLIDE_PORTABLE int tiles() const { return divide_up(strips(), kStripsPerTile); }
  // In 16-bit units.
  BOLIDE_PORTABLE int x_width() const { return multiplies_codes(layout.encoding) ? depth / 2 : depth; }
  BOLIDE_PORTABLE const float* row_scales() const {
    return reinterpret_cast<const float*>(static_cast<const char*>(weight) + strips() * layout.strip_bytes());
  }

  DType dtype;
  int rows;
  int readable_rows;  // Of x. The copy engine reads rows that are not needed faster than it makes up zeros.
  bool is_narrow;     // See Squares.
  int features;       // The weight's rows, before padding.
  int depth;
  Pairing pairing;
  WeightLayout layout;
  const void* x;
  const void* weight;
  const std::uint8_t* overflow;
  const float* x_scales;
  const float* squares;
  float epsilon;
  float gain_factor;
  const float* bias;
  // With an addend, the kernel before this one makes only that, and lets this one start once all else is complete.
  const void* addend;

  Epilogue epilogue;
  void* y;
  // plain, gate
  Activation activation;
  bool float32_result;
  // gate: with `y_scales`, y holds codes, and each row gets this scale.
  Code y_code;
  float y_scale, to_y_codes;
  float* y_scales;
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

// The wide kernel's block multiplies `groups` tiles of 64 features by up to `tokens` rows of x.
struct LinearShape {
  static constexpr int kTokenStep = 16;

  // A small block leaves room on its multiprocessor for a block of the next kernel.
  BOLIDE_PORTABLE constexpr bool is_small() const { return tokens <= 64; }
  // Whether other warps finish a block's piece of work while it multiplies the next.
  BOLIDE_PORTABLE constexpr bool overlaps() const { return groups > 1; }
  // The tiles of depth in a stage of x, or of unencoded weights. One thread cannot request 8 KB pieces fast enough.
  BOLIDE_PORTABLE constexpr int x_tiles() const { return tokens <= 32 ? 2 : 1; }
  // Each number of tokens needs a main loop of its own, and ptxas serializes products if several of those decode.
  BOLIDE_PORTABLE constexpr int fewest_tokens(Encoding encoding) const {
    return is_small() || is_decoded(encoding) ? tokens : 64 + kTokenStep;
  }
  BOLIDE_PORTABLE constexpr int fixed_bytes() const { return round_up(2 * tokens * 4 + 640, 1024); }
  constexpr int most_shared_bytes() const { return (is_small() ? 113 : 227) * 1024; }
  // To keep the build short, scaled codes have only some of the shapes.
  constexpr bool exists_for(Encoding encoding) const {
    if (!is_decoded(encoding)) return groups == 1 || tokens == 256;
    return !is_scaled(encoding) || tokens == 32 || tokens == 64 || (groups == 2 && tokens % 128 == 0);
  }
  bool operator==(const LinearShape&) const = default;

  int tokens;
  int groups;
};
inline constexpr LinearShape kLinearShapes[] = {{16, 1},  {32, 1},  {64, 1},  {128, 1}, {128, 2},
                                                {160, 2}, {192, 2}, {224, 2}, {256, 2}};

// A cluster either splits the depth or is a pair.
struct LinearTiling {
  LinearShape shape;
  int tokens;  // Of a piece of work.
  int splits = 1;
  bool paired = false;  // Two blocks with different weights each load half of x for both.
  int blocks = 0;
  int band = 1;  // Work goes through all weights for this many tiles of tokens, which stay in L2.
};

// A block's shared memory holds its fixed part, the stages of x, those of the weights, and staged sums.
struct LinearStages {
  static constexpr int kMost = 16;

  BOLIDE_PORTABLE int ring_bytes() const { return x * x_bytes + weights * weight_bytes; }

  int x;
  int x_bytes;  // Of one stage.
  int weights;
  int weight_bytes;
  int weights_in_flight;
  int staged_bytes;  // Of one group. A block's last piece of work is staged where the stages were.
};

// Otherwise sums are rounded to the activations' type on their way to the epilogue.
BOLIDE_PORTABLE bool stages_float32(const LinearProblem& problem, const LinearTiling& tiling) {
  return problem.float32_result || tiling.splits > 1;
}

struct WideLinearParameters {
  CUtensorMap
      weight;     // Rows are halves of slabs. A box has a slab of each of a block's strips, or a half if unencoded.
  CUtensorMap x;  // Boxes of 64 columns by a block's tokens, or half of them if paired.
  LinearProblem problem;
  LinearTiling tiling;
  LinearStages stages;
};

// These three are for 16-bit types and a depth that is a multiple of 8.
void launch_narrow_linear(Queue& queue, const LinearProblem& problem);
void launch_wide_linear(Queue& queue, const WideLinearParameters& parameters);
void launch_ampere_linear(Queue& queue, const LinearProblem& problem);

// For any type and depth, without tensor cores, encoded weights or `squares`.
void launch_plain_linear(Queue& queue, const LinearProblem& problem, bool deterministic);

}  // namespace bolide::cuda
