// The small kernels that work row by row. `rows` counts the rows that pad a step to its bucket.
#pragma once

#include "backends/cuda/queue.h"
#include "backends/cuda/tile/kv_cache.h"
#include "backends/cuda/tile/layout.h"
#include "core/dtype.h"
#include "core/format.h"
#include "ops/activation.h"
#include "ops/rotary_angle.h"
#include "ops/step.h"

namespace bolide::cuda {

struct ExpandProblem {
  int rows;
  const Step* step;
  const std::int32_t* newest_tokens;
  std::int32_t* tokens;
  std::int32_t* positions;
  std::int32_t* entries;
};

struct RotationsProblem {
  int rows;
  int pairs;
  RotaryScaling scaling;
  const Step* step;
  const float* frequencies;
  float* out;
};

struct SelectProblem {
  DType dtype;
  int outputs;
  int width;
  const Step* step;
  const void* x;
  void* out;
};

// activation(a), then plus or times b if that is not null.
struct PointwiseProblem {
  DType dtype;
  std::int64_t count;
  Activation activation;
  bool multiply;
  const void* a;
  const void* b;
  void* out;
};

// Normalizes rows if there is a gain, and then rounds them if `rounds` (see Rounding). It does not do both with groups.
struct NormProblem {
  DType dtype;
  std::int64_t rows;
  int width;
  bool subtract_mean;
  float epsilon;
  const void* x;
  const float* gain;
  const float* bias;
  void* out;

  bool rounds = false;
  Code code = Code::int8;
  int group = 0;
  float scale = 0;
  float* scales = nullptr;  // If set, there are no groups: it gets each row's scale, and `out` the codes.
};

struct PermuteProblem {
  DType dtype;
  int rows;
  int width;
  const void* x;
  const std::int32_t* order;
  void* out;
};

// The width is a multiple of 4.
struct PrescaleProblem {
  DType dtype;
  int rows;
  bool is_narrow;  // See Squares.
  int width;
  const void* x;
  const float* gain;
  void* scaled;
  float* squares;
};

struct AppendProblem {
  struct Source {
    const void* data;
    int stride;
    const float* gain;
  };

  DType dtype;
  int rows;
  int heads;
  Source query, key, value;
  float epsilon;
  const float* rotations;
  const std::int32_t* entries;
  KvCache cache;
  void* out;
};

struct SampleProblem {
  int outputs;
  int vocabulary;
  const Step* step;
  const float* logits;
  std::int32_t* newest_tokens;
  Chosen* chosen;
};

void launch_problem(Queue& queue, const ExpandProblem& problem);
void launch_problem(Queue& queue, const RotationsProblem& problem);

void launch_problem(Queue& queue, const SelectProblem& problem);
void launch_problem(Queue& queue, const PointwiseProblem& problem);
void launch_problem(Queue& queue, const NormProblem& problem);
void launch_problem(Queue& queue, const PermuteProblem& problem);
void launch_problem(Queue& queue, const PrescaleProblem& problem);
void launch_problem(Queue& queue, const AppendProblem& problem);
void launch_problem(Queue& queue, const SampleProblem& problem);

}  // namespace bolide::cuda
