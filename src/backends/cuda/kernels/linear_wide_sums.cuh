// A consumer group's sums in the wide linear kernel, on their way from registers to the epilogue.
#pragma once

#include "backends/cuda/kernels/linear_tile.cuh"

namespace bolide::cuda {

// Eight lanes share each four tokens. The order of a token's sum is the same in every tiling.
BOLIDE_DEVICE float4 scales_from_squares(const LinearProblem& problem, int token) {
  constexpr int kLanes = 8, kAtOnce = 8;
  const Squares layout{problem.rows, problem.depth, /*are_per_strip=*/false};
  const int parts = token < problem.rows ? divide_up(problem.depth, kTile) : 0;
  float4 sum{};
#pragma unroll 1
  for (int first = this_thread() % kLanes; first < parts; first += kAtOnce * kLanes) {
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int part = first + i * kLanes;
      sum =
          sum + (part < parts ? load_quad<float>(problem.squares, layout.at(token, part * kTile)).floats() : float4{});
    }
  }
  const auto scale = [&](float own) { return scale_from_squares(problem, sum_lanes<1, kLanes>(own)); };
  return {scale(sum.x), scale(sum.y), scale(sum.z), scale(sum.w)};
}

// kThreads neighbouring threads write the scales of `count` tokens, a multiple of 16.
template <int kThreads>
BOLIDE_DEVICE void find_scales(const LinearProblem& problem, int first_token, int count, float* scales) {
  const int thread = this_thread() % kThreads;
  if (problem.squares) {
#pragma unroll 1
    for (int index = thread / 8 * 4; index < count; index += kThreads / 2) {
      const float4 found = scales_from_squares(problem, first_token + index);
      if (thread % 8 == 0) store_quad<float>(scales, index, found);
    }
  } else if (const int token = first_token + thread * 4; thread * 4 < count) {
    const bool is_given = problem.x_scales && token < problem.rows;
    store_quad<float>(scales, thread * 4,
                      is_given ? load_quad<float>(problem.x_scales, token).floats() : float4{1, 1, 1, 1});
  }
}

// Laid out as warpgroup_mma.cuh says. The kernel for Ampere has them so too.
template <class T, int kTokens, bool kMayBeCodes>
struct WideSums {
  // Starts the loads of the rows' constants.
  BOLIDE_DEVICE WideSums(const LinearProblem& problem, int tile, bool adds_bias) {
    const unsigned thread = this_thread();
    const int strip = min(tile * kStripsPerTile + static_cast<int>(thread / 32 % 4), problem.strips() - 1);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = thread % 32 / 4 + half * 8;
      biases[half] = adds_bias ? bias_of_row(problem, strip, row) : 0;
      row_scales[half] = are_codes(problem) ? problem.row_scales()[strip * kStripRows + row] : 1;
    }
  }

  BOLIDE_DEVICE void scale(const LinearProblem& problem, const float* token_scales) {
    if (kMayBeCodes && problem.layout.encoding == Encoding::int8_product) {
#pragma unroll
      for (float& value : values) value = static_cast<float>(__float_as_int(value));
    }
    if (are_codes(problem)) {
#pragma unroll
      for (int i = 0; i < kTokens / 2; ++i) values[i] *= row_scales[i % 4 / 2];
    }
    const auto* pairs = reinterpret_cast<const float2*>(token_scales) + this_thread() % 4;
#pragma unroll
    for (int j = 0; j < kTokens / 8; ++j) {
      const float2 pair = pairs[4 * j];
#pragma unroll
      for (int i = 0; i < 4; ++i) values[4 * j + i] = fmaf(values[4 * j + i], i % 2 ? pair.y : pair.x, biases[i / 2]);
    }
  }

  // Writes the tokens that `staged` holds, in runs of 8 or 16. The first of the sums is that of `first_token`.
  BOLIDE_DEVICE void stage(const StagedTile<T>& staged, int first_token) const {
    const unsigned thread = this_thread();
    const int lane = thread % 32, strip_row = thread / 32 % 4 * kStripRows;
    const int skipped = staged.first_token - first_token, end = staged.end_token - first_token;
    if (staged.is_float32) {
      float* own = static_cast<float*>(staged.sums) - skipped * kTile;
      float* const of_half[2] = {own + StagedTile<T>::float_at(lane % 4 * 2, strip_row + lane / 4),
                                 own + StagedTile<T>::float_at(lane % 4 * 2, strip_row + lane / 4 + 8)};
#pragma unroll
      for (int i = 0; i < kTokens / 2; ++i) {
        if (i / 4 * 8 >= skipped && i / 4 * 8 < end) of_half[i % 4 / 2][(i / 4 * 8 + i % 2) * kTile] = values[i];
      }
      return;
    }
    T* own = static_cast<T*>(staged.sums) + in_tile(lane / 16 * 8 + lane % 8, strip_row + lane / 8 % 2 * 8);
#pragma unroll
    for (int j = 0; j < kTokens / 16; ++j) {
      const float* sums = values + 8 * j;
      store_transposed(own + 16 * j * kTile,
                       {pack_pair<T>(sums[0], sums[1]), pack_pair<T>(sums[2], sums[3]), pack_pair<T>(sums[4], sums[5]),
                        pack_pair<T>(sums[6], sums[7])},
                       16 * j < end);
    }
  }

  float values[kTokens / 2];

 private:
  BOLIDE_DEVICE static bool are_codes(const LinearProblem& problem) {
    return kMayBeCodes && multiplies_codes(problem.layout.encoding);
  }

  // Four matrices of 8 x 8, each to the eight rows that a quarter of the warp names.
  BOLIDE_DEVICE static void store_transposed(void* shared, uint4 matrices, bool wanted) {
    asm volatile(
        "{.reg .pred p; setp.ne.b32 p, %5, 0; @p stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, "
        "%4};}" ::"r"(shared_address(shared)),
        "r"(matrices.x), "r"(matrices.y), "r"(matrices.z), "r"(matrices.w), "r"(int{wanted})
        : "memory");
  }

  float biases[2], row_scales[2];
};

}  // namespace bolide::cuda
