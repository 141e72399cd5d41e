// Attention over a part of a context, and how parts are merged. The arithmetic is spelled out, so that every kernel
// that merges the same parts in the same order gets the same bits.
#pragma once

#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/tile/rounding.cuh"

namespace bolide::cuda {

// The reference before any key. It is finite so that a part that a query sees nothing of weighs zero, and not NaN.
inline constexpr float kLowestReference = -1e30f;

// A key weighs 2^(score - reference). Sums of weighted values go with this, without the fixed scale of an fp8 cache.
struct alignas(8) Softmax {
  float reference;
  float total;
};

// One head's place in a slot.
template <int kHeadSize>
struct alignas(16) Partial {
  BOLIDE_DEVICE static Partial* in(const AttentionProblem& problem, int slot, int head) {
    return reinterpret_cast<Partial*>(problem.workspace) + (std::int64_t{slot} * problem.geometry.heads() + head);
  }

  float sums[kHeadSize];
  Softmax softmax;
};

class PartMerger {
 public:
  BOLIDE_DEVICE PartMerger(Softmax earlier, Softmax later) {
    merged.reference = fmaxf(earlier.reference, later.reference);
    earlier_weight_ = fast_exp2(earlier.reference - merged.reference);
    later_weight_ = fast_exp2(later.reference - merged.reference);
    merged.total = (*this)(earlier.total, later.total);
  }

  BOLIDE_DEVICE float operator()(float earlier, float later) const {
    return fmaf(later, later_weight_, __fmul_rn(earlier, earlier_weight_));
  }
  BOLIDE_DEVICE float4 operator()(float4 a, float4 b) const {
    return {(*this)(a.x, b.x), (*this)(a.y, b.y), (*this)(a.z, b.z), (*this)(a.w, b.w)};
  }

  Softmax merged;

 private:
  float earlier_weight_, later_weight_;
};

// What multiplies a whole context's sums to give the result.
BOLIDE_DEVICE float normalizer(const AttentionProblem& problem, float total) {
  return __fdividef(problem.out_factor, total);
}

// Four dimensions of a whole context's sums.
template <class T, int kHeadSize>
BOLIDE_DEVICE void store_result(const AttentionProblem& problem, int row, int head, int dimension, float4 sums,
                                float total) {
  const std::int64_t element = (std::int64_t{row} * problem.geometry.heads() + head) * kHeadSize + dimension;
  const float4 result = sums * normalizer(problem, total);
  if (!problem.out_scales) return store_quad<T>(problem.out, element, result);
  static_cast<std::uint32_t*>(problem.out)[element / 4] = nearest_codes(Code::fp8, result);
  if (head == 0 && dimension == 0) problem.out_scales[row] = problem.code_scale;
}

// Merges four dimensions of one head, and stores the result. The parts may come from blocks of the running kernel.
template <class T, int kHeadSize>
BOLIDE_DEVICE void merge_parts(const AttentionProblem& problem, const Merge& merge, int head, int dimension) {
  constexpr int kAtOnce = 8;
  Softmax softmax{kLowestReference, 0};
  float4 sums{};
  for (int first = 0; first < merge.parts; first += kAtOnce) {
    float2 statistics[kAtOnce];
    float4 quads[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const auto* partial = Partial<kHeadSize>::in(problem, merge.first_slot + min(first + i, merge.parts - 1), head);
      statistics[i] = __ldcg(reinterpret_cast<const float2*>(&partial->softmax));
      quads[i] = __ldcg(reinterpret_cast<const float4*>(partial->sums + dimension));
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const bool exists = first + i < merge.parts;
      const PartMerger merger(softmax, {exists ? statistics[i].x : -INFINITY, statistics[i].y});
      softmax = merger.merged;
      sums = merger(sums, quads[i]);
    }
  }
  store_result<T, kHeadSize>(problem, merge.row, head, dimension, sums, softmax.total);
}

}  // namespace bolide::cuda
