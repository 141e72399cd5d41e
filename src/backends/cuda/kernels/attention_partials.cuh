// Attention over a part of a context, and how parts are merged. The arithmetic is spelled out, so that every kernel
// that merges the same parts in the same order gets the same bits.
#pragma once

#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/tile/elements.cuh"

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
BOLIDE_DEVICE float normalizer(const KvCache& cache, float total) {
  return __fdividef(cache.storage == Storage::fp8 ? cache.value_scale : 1, total);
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
  store_quad<T>(problem.out, (std::int64_t{merge.row} * problem.geometry.heads() + head) * kHeadSize + dimension,
                sums * normalizer(problem.cache, softmax.total));
}

}  // namespace bolide::cuda
