// One warp's products with a slice of 16 tokens of a page, for up to 8 heads, in narrow attention.
//
// With g = lane / 4 and t = lane % 4, scores[i] and weights[i] belong to token g + 8 (i / 2) and head 2 t + i % 2, and
// sums[step][i] to the same head and to dimension_of(step, i). Tokens whose weights are 0 may hold anything that
// PageProducer leaves in a stage, and so may their scores.
#pragma once

#include "backends/cuda/kernels/attention_pages.cuh"
#include "backends/cuda/tile/rounding.cuh"
#include "backends/cuda/tile/warp_mma.cuh"

namespace bolide::cuda {

inline constexpr int kSlice = 16;

template <class T>
BOLIDE_DEVICE void weights_as_operand(std::uint32_t (&operand)[2], const float (&weights)[4]) {
  operand[0] = transpose_block(pack_pair<T>(weights[0], weights[1]));
  operand[1] = transpose_block(pack_pair<T>(weights[2], weights[3]));
}

template <class T, int kHeadSize>
class FloatSlices {
 public:
  using Stage = PageStage<T, kHeadSize>;
  static constexpr int kSteps = kHeadSize / 16;

  BOLIDE_DEVICE static int dimension_of(int step, int i) { return step * 16 + i / 2 * 8 + threadIdx.x % 32 / 4; }

  // `query` is head g's. It is read past L1, since the kernel may not have waited for its inputs.
  BOLIDE_DEVICE void start(const AttentionProblem& problem, const T* query) {
#pragma unroll
    for (int i = 0; i < 2 * kSteps; ++i)
      queries_[i / 2][i % 2] = __ldcg(reinterpret_cast<const std::uint32_t*>(query) + 4 * i + threadIdx.x % 4);
    scale_ = score_scale<Storage::floats>(problem);
  }

  BOLIDE_DEVICE void score(float (&scores)[4], const Stage& stage, int first) const {
    const int lane = threadIdx.x % 32;
    float halves[2][4] = {};
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      std::uint32_t blocks[4];
      load_blocks<false>(blocks, stage.keys[step / 4] + in_tile(first + lane % 16, step % 4 * 16 + lane / 16 * 8));
      multiply_in_warp<T>(halves[step % 2], blocks, queries_[step]);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) scores[i] = (halves[0][i] + halves[1][i]) * scale_;
  }

  // sums = sums * shrink + weights . values
  BOLIDE_DEVICE void add_values(float (&sums)[kSteps][4], float (&shrink)[2], float (&weights)[4], const bool (&)[2],
                                const Stage& stage, int first) {
    const int lane = threadIdx.x % 32;
    std::uint32_t operand[2];
    weights_as_operand<T>(operand, weights);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      std::uint32_t blocks[4];
      load_blocks<true>(blocks,
                        stage.values[step / 4] + in_tile(first + lane % 8 + lane / 16 * 8, step % 4 * 16 + (lane & 8)));
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[step][i] *= shrink[i % 2];
      multiply_in_warp<T>(sums[step], blocks, operand);
    }
  }

  // What the sums have yet to be multiplied by.
  BOLIDE_DEVICE float unit() const { return 1; }

 private:
  std::uint32_t queries_[kSteps][2];
  float scale_;
};

// Codes are multiplied as float16, whatever T is, since that takes the fewest instructions to decode to. Queries and
// weights are scaled into its range. A block of a load is 8 tokens by 16 codes; read plainly it gives a lane 4
// dimensions of a key, and transposed 2 dimensions of 2 values.
template <class T, int kHeadSize, Storage kStorage>
class CodedSlices {
 public:
  using Stage = CodedStage<kStorage, kHeadSize>;
  static constexpr int kSteps = kHeadSize / 16;

  BOLIDE_DEVICE static int dimension_of(int step, int i) { return step * 16 + threadIdx.x % 32 / 4 * 2 + i / 2; }

  BOLIDE_DEVICE void start(const AttentionProblem& problem, const T* query) {
    Quad<T> quads[kSteps];
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const uint2 words = __ldcg(reinterpret_cast<const uint2*>(query) + step * 4 + threadIdx.x % 4);
      quads[step] = {{words.x, words.y}};
    }
    float query_unit = 1;
    if constexpr (kIsBfloat16<T>) {
      // A power of two, so that nothing is rounded. Only the exponents matter.
      std::uint32_t exponents = 0;
#pragma unroll
      for (const Quad<T>& quad : quads)
        exponents = __vimax3_u16x2(exponents, quad.words[0] & 0x7f807f80, quad.words[1] & 0x7f807f80);
      const float largest = max_lanes<1, 4>(__uint_as_float(max(exponents << 16, exponents & 0xffff0000)));
      query_unit = fmaxf(largest, kSmallest) / kRoom;
    }
    const float inverse = __uint_as_float(0x7f000000 - __float_as_uint(query_unit));
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        queries_[step][i] =
            kIsBfloat16<T> ? pack_pair<Float16>(quads[step].at(2 * i) * inverse, quads[step].at(2 * i + 1) * inverse)
                           : quads[step].words[i];
      }
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      scales_[i] = score_scale<kStorage>(problem);
      if (kIsBfloat16<T>) scales_[i] *= __shfl_sync(kAllLanes, query_unit, (threadIdx.x % 4 * 2 + i) * 4);
    }
    unit_ = kStorage == Storage::fp8 ? 1 : kSmallest;
  }

  BOLIDE_DEVICE void score(float (&scores)[4], const Stage& stage, int first) const {
    float halves[2][4] = {};
#pragma unroll
    for (int step = 0; step < kSteps; step += 2) {
      std::uint32_t blocks[4];
      load_blocks<false>(blocks, row_to_load(stage, first, step));
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const uint2 upper = codes_as_float16(kCode, blocks[2 * i]), lower = codes_as_float16(kCode, blocks[2 * i + 1]);
        multiply_in_warp<Float16>(halves[i], {upper.x, lower.x, upper.y, lower.y}, queries_[step + i]);
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      scores[i] = (halves[0][i] + halves[1][i]) * scales_[i % 2];
      if (kStorage == Storage::int8) scores[i] *= stage.scales[first + threadIdx.x % 32 / 4 + i / 2 * 8];
    }
  }

  BOLIDE_DEVICE void add_values(float (&sums)[kSteps][4], float (&shrink)[2], float (&weights)[4],
                                const bool (&counts)[2], const Stage& stage, int first) {
    if constexpr (kStorage == Storage::int8) {
      // The unit follows the largest scale so far.
      float scales[2];
#pragma unroll
      for (int i = 0; i < 2; ++i)
        scales[i] = counts[i] ? stage.scales[kPageSize + first + threadIdx.x % 32 / 4 + i * 8] : 0;
      const float unit = fmaxf(unit_, largest_of_lanes(fmaxf(scales[0], scales[1])) / kRoom);
      const float inverse = __fdividef(1, unit), change = unit == unit_ ? 1 : unit_ * inverse;
      unit_ = unit;
#pragma unroll
      for (float& factor : shrink) factor *= change;
#pragma unroll
      for (int i = 0; i < 4; ++i) weights[i] *= scales[i / 2] * inverse;
    }
    std::uint32_t operand[2];
    weights_as_operand<Float16>(operand, weights);
#pragma unroll
    for (int step = 0; step < kSteps; step += 2) {
      std::uint32_t blocks[4];
      load_blocks<true>(blocks, row_to_load(stage, kPageSize + first, step));
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const uint2 early = codes_as_float16(kCode, __byte_perm(blocks[2 * i], 0, 0x3120)),
                    late = codes_as_float16(kCode, __byte_perm(blocks[2 * i + 1], 0, 0x3120));
#pragma unroll
        for (int j = 0; j < 4; ++j) sums[step + i][j] *= shrink[j % 2];
        multiply_in_warp<Float16>(sums[step + i], {early.x, early.y, late.x, late.y}, operand);
      }
    }
  }

  BOLIDE_DEVICE float unit() const { return unit_; }

 private:
  static constexpr Code kCode = code_in(kStorage);
  // What the largest of a set of numbers is scaled to, and the least that is taken for the largest.
  static constexpr float kRoom = 0x1p14f, kSmallest = 0x1p-100f;

  // The blocks are tokens 0 to 7 and 8 to 15 of this step's dimensions, then of the next step's.
  BOLIDE_DEVICE static const std::uint8_t* row_to_load(const Stage& stage, int first, int step) {
    return stage.codes + first * kHeadSize + in_codes(kHeadSize, threadIdx.x % 16, (step + threadIdx.x % 32 / 16) * 16);
  }

  std::uint32_t queries_[kSteps][2];
  float scales_[2], unit_;
};

template <class T, int kHeadSize, Storage kStorage>
using Slices =
    std::conditional_t<kStorage == Storage::floats, FloatSlices<T, kHeadSize>, CodedSlices<T, kHeadSize, kStorage>>;

}  // namespace bolide::cuda
