// One warpgroup's running attention for 64 queries, and the step that adds one or two pages to it. A thread has queries
// g and g + 8 of its warp's 16, its two "halves". A query's bits depend on its own scores alone.
//
// With an fp8 cache both products are in E4M3. Tensor cores keep few bits of such sums, and E4M3 has a short range, so
// each step's weights are scaled by their own largest, summed from zero, and added to the running sums in float32.
#pragma once

#include "backends/cuda/kernels/attention_partials.cuh"
#include "backends/cuda/kernels/attention_wide_supply.cuh"

namespace bolide::cuda {

template <class T, int kHeadSize, Storage kStorage>
class WideSums {
 public:
  using Shared = WideShared<T, kHeadSize, kStorage>;
  static constexpr bool kIsFp8 = Shared::kIsFp8;
  static constexpr int kCount = kHeadSize / 2;

  BOLIDE_DEVICE void clear() {
#pragma unroll
    for (int i = 0; i < kCount; ++i) sums[i] = 0;
    softmax[0] = softmax[1] = {kLowestReference, 0};
    peak_[0] = peak_[1] = kLowestReference;
  }

  // Takes the ring's next two stages. `mask` gets the scores, and `scales` turn those into base 2.
  template <int kKeys, class Mask>
  BOLIDE_DEVICE void step(Shared& shared, Cursor& cursor, const T* queries, const float (&scales)[2], Mask mask) {
    float scores[kKeys / 2], shrink[2];
    shared.ring.wait_until_full(cursor);
    score(scores, queries, shared.stages[cursor.stage]);
    release_stage(shared.ring, cursor);
    mask(scores);
    move_references(scores, scales, shrink);
    const Exponents exponents = exponents_for(scores, scales);
    shared.ring.wait_until_full(cursor);
    if constexpr (kIsFp8) {
      add_codes(scores, exponents, shrink, shared.stages[cursor.stage]);
    } else {
      add_floats(scores, exponents, shared.stages[cursor.stage]);
    }
    release_stage(shared.ring, cursor);
  }

  // After the last step: gives each lane its queries' whole totals.
  BOLIDE_DEVICE void conclude() {
#pragma unroll
    for (Softmax& own : softmax) own = {own.reference - kHeadroom, sum_lanes<1, 4>(own.total)};
  }

  // One of this lane's queries, to its head's row.
  BOLIDE_DEVICE void store_sums(int half, float* row) const {
#pragma unroll
    for (int run = 0; run < kHeadSize / 16; ++run) {
      if constexpr (kIsFp8) {
        store_quad<float>(row, 16 * run + threadIdx.x % 4 * 4, quad_of(half, run));
      } else {
        const float4 own = quad_of(half, run);
        float2* pairs = reinterpret_cast<float2*>(row + 16 * run) + threadIdx.x % 4;
        pairs[0] = {own.x, own.y};
        pairs[4] = {own.z, own.w};
      }
    }
  }
  // All lanes call these together. A query's four lanes trade what they have, so that each writes 16 bytes at a time.
  BOLIDE_DEVICE void store_floats(int half, float scale, T* row, bool wanted) const {
    const int lane = threadIdx.x % 4;
#pragma unroll
    for (int run = 0; run < kHeadSize / 16; run += 2) {
      const Quad<T> low = Quad<T>::of(quad_of(half, run) * scale), high = Quad<T>::of(quad_of(half, run + 1) * scale);
      uint4 words{low.words[0], low.words[1], high.words[0], high.words[1]};
      if constexpr (kIsFp8) {
        trade<1>(words.x, words.z);
        trade<1>(words.y, words.w);
      } else {
        transpose_words(words);
      }
      if (wanted) reinterpret_cast<uint4*>(row)[2 * run + (kIsFp8 ? lane % 2 * 2 + lane / 2 : lane)] = words;
    }
  }
  BOLIDE_DEVICE void store_codes(int half, float scale, std::uint8_t* row, bool wanted) const {
#pragma unroll
    for (int run = 0; run < kHeadSize / 16; run += 4) {
      const auto codes = [&](int i) { return nearest_codes(Code::fp8, quad_of(half, run + i) * scale); };
      uint4 words{codes(0), codes(1), codes(2), codes(3)};
      transpose_words(words);
      if constexpr (!kIsFp8) {
        words = {__byte_perm(words.x, words.y, 0x5410), __byte_perm(words.z, words.w, 0x5410),
                 __byte_perm(words.x, words.y, 0x7632), __byte_perm(words.z, words.w, 0x7632)};
      }
      if (wanted) reinterpret_cast<uint4*>(row)[run + threadIdx.x % 4] = words;
    }
  }

  float sums[kCount];
  Softmax softmax[2];

 private:
  // The largest weight is 2^kHeadroom.
  static constexpr float kHeadroom = kIsFp8 ? 8 : 0;

  // A weight is 2^(score * scale + offset).
  struct Exponents {
    float scale[2], offset[2];
  };

  // This lane's sums in a run of 16 dimensions, in order. With codes they are neighbours, and otherwise two pairs.
  BOLIDE_DEVICE float4 quad_of(int half, int run) const {
    const float* own = sums + 8 * run + 2 * half;
    return {own[0], own[kIsFp8 ? 4 : 1], own[kIsFp8 ? 1 : 4], own[5]};
  }

  template <int kScores>
  BOLIDE_DEVICE static void score(float (&scores)[kScores], const T* queries, const void* keys) {
    const TileDescriptor a = descriptor_of_rows<128>(queries), b = descriptor_of_rows<kIsFp8 ? kHeadSize : 128>(keys);
    begin_products();
#pragma unroll
    for (int i = 0; i < kHeadSize / (kIsFp8 ? 32 : 16); ++i) {
      multiply<std::conditional_t<kIsFp8, Float8, T>>(scores, a + (i / 4 * kTileElements + i % 4 * 16),
                                                      b + (i / 4 * 2 * kTileElements + i % 4 * 16), i > 0);
    }
    commit_products();
    wait_for_products<0>();
    pin(scores);
  }

  template <int kScores>
  BOLIDE_DEVICE void move_references(const float (&scores)[kScores], const float (&scales)[2], float (&shrink)[2]) {
    // With floats, weights may grow to 2^kSlack, so that the sums seldom need scaling. With codes, a step that lies
    // more than kNegligible under the peak keeps the reference, so that they cannot overflow.
    constexpr float kSlack = 8, kNegligible = 40;
    float highest[4] = {scores[0], scores[1], scores[2], scores[3]}, references[2];
#pragma unroll
    for (int i = 4; i < kScores; ++i) highest[i % 4] = fmaxf(highest[i % 4], scores[i]);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float top = __fmul_rn(max_lanes<1, 4>(fmaxf(highest[2 * half], highest[2 * half + 1])), scales[half]);
      if (kIsFp8) peak_[half] = fmaxf(peak_[half], top);
      const bool moves = kIsFp8 ? top >= peak_[half] - kNegligible : top > softmax[half].reference + kSlack;
      references[half] = moves ? top : softmax[half].reference;
    }
    if (!kIsFp8 &&
        !__any_sync(kAllLanes, references[0] != softmax[0].reference || references[1] != softmax[1].reference))
      return;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      shrink[half] = fast_exp2(softmax[half].reference - references[half]);
      softmax[half] = {references[half], __fmul_rn(softmax[half].total, shrink[half])};
    }
    if constexpr (!kIsFp8) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) sums[i] *= shrink[i % 4 / 2];
    }
  }

  template <int kScores>
  BOLIDE_DEVICE Exponents exponents_for(float (&scores)[kScores], const float (&scales)[2]) const {
    Exponents exponents{{scales[0], scales[1]}, {kHeadroom - softmax[0].reference, kHeadroom - softmax[1].reference}};
    // A fused multiply-add would leave the rounding error of a huge reference in the exponent.
    const bool is_huge[2] = {fabsf(softmax[0].reference) > 1e6f, fabsf(softmax[1].reference) > 1e6f};
    if (__any_sync(kAllLanes, is_huge[0] || is_huge[1])) {
#pragma unroll
      for (int i = 0; i < kScores; ++i) {
        const int half = i % 4 / 2;
        if (is_huge[half]) scores[i] = __fmul_rn(scores[i], scales[half]) - softmax[half].reference;
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        exponents.scale[half] = is_huge[half] ? 1 : scales[half];
        exponents.offset[half] = is_huge[half] ? kHeadroom : exponents.offset[half];
      }
    }
    return exponents;
  }

  // Of scores 2 i and 2 i + 1.
  BOLIDE_DEVICE float2 weigh(const float* scores, int i, const Exponents& exponents) {
    const float scale = exponents.scale[i % 2], offset = exponents.offset[i % 2];
    const float2 pair{fast_exp2(fmaf(scores[2 * i], scale, offset)), fast_exp2(fmaf(scores[2 * i + 1], scale, offset))};
    softmax[i % 2].total += pair.x + pair.y;
    return pair;
  }

  // The first page's product runs while the second's weights are worked out.
  template <int kScores>
  BOLIDE_DEVICE void add_floats(const float (&scores)[kScores], const Exponents& exponents, const void* values) {
    constexpr int kPages = 2 * kScores / kPageSize;
    std::uint32_t weights[kPages][4][4];
    pin(sums);
#pragma unroll
    for (int page = 0; page < kPages; ++page) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const float2 pair = weigh(scores, 16 * page + i, exponents);
        weights[page][i / 4][i % 4] = pack_pair<T>(pair.x, pair.y);
        asm volatile("" : "+r"(weights[page][i / 4][i % 4]));
      }
      begin_products();
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        multiply<T>(sums, weights[page][i],
                    TileDescriptor::of_tiles(values) + (page * kPageSize * kHeadSize + i * 16 * kTile), true);
      }
      commit_products();
    }
    wait_for_products<0>();
    pin(sums);
  }

  template <int kScores>
  BOLIDE_DEVICE void add_codes(const float (&scores)[kScores], const Exponents& exponents, const float (&shrink)[2],
                               const void* values) {
    std::uint32_t weights[kScores / 16][4];
#pragma unroll
    for (int i = 0; i < kScores / 4; ++i) {
      const int pair = i / 2 * 4 + i % 2;
      const float2 early = weigh(scores, pair, exponents), late = weigh(scores, pair + 2, exponents);
      weights[i / 4][i % 4] = nearest_codes(Code::fp8, {early.x, early.y, late.x, late.y});
      asm volatile("" : "+r"(weights[i / 4][i % 4]));
    }
    // There are registers for 64 dimensions at a time.
#pragma unroll
    for (int tile = 0; tile < kHeadSize / kTile; ++tile) {
      float added[kTile / 2];
      begin_products();
#pragma unroll
      for (int i = 0; i < kScores / 16; ++i)
        multiply_float8(added, weights[i], descriptor_of_rows<kWideKeys>(values) + (tile * kTileElements + i * 16),
                        i > 0);
      commit_products();
      wait_for_products<0>();
      pin(added);
#pragma unroll
      for (int i = 0; i < kTile / 2; ++i) {
        float& sum = sums[tile * kTile / 2 + i];
        sum = fmaf(sum, shrink[i % 4 / 2], added[i]);
      }
      pin(sums);
    }
  }

  float peak_[2];  // The highest score so far. Only for fp8.
};

}  // namespace bolide::cuda
