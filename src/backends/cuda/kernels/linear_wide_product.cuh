// The rings of the wide linear kernel, and one consumer group's main loop over them.
#pragma once

#include "backends/cuda/kernels/linear.h"
#include "backends/cuda/tile/decoders.cuh"
#include "backends/cuda/tile/pipeline.cuh"
#include "backends/cuda/tile/warpgroup_mma.cuh"

namespace bolide::cuda {

// The stages of x, then those of the weights. A pair of blocks shares x, so both must release a stage of it.
struct WideRings {
  Ring<LinearStages::kMost> weights, x;
};

template <class T, class Decoder, int kTokens, int kGroups>
class WideProduct {
 public:
  static constexpr LinearShape kShape{kTokens, kGroups};
  static constexpr int kXTiles = kShape.x_tiles();

  BOLIDE_DEVICE WideProduct(const WideLinearParameters& parameters, char* stages, WideRings& rings)
      : problem_(parameters.problem),
        counts_(parameters.stages),
        paired_(kGroups > 1 && parameters.tiling.paired),
        stages_(stages),
        rings_(rings) {}

  BOLIDE_DEVICE T* x_stage(int stage) const { return reinterpret_cast<T*>(stages_ + stage * kShape.x_stage_bytes()); }
  BOLIDE_DEVICE char* weight_stage(int stage) const {
    return stages_ + counts_.x * kShape.x_stage_bytes() + stage * counts_.weight_bytes;
  }

  // The product of the group's tile, whose first strip this is, over that many slabs of depth.
  BOLIDE_DEVICE void accumulate(float (&sums)[kTokens / 2], int first_strip, int slabs) {
    if constexpr (is_decoded(Decoder::kEncoding)) {
      run<T>(sums, slabs);
    } else if (problem_.layout.encoding == Encoding::none) {
      run<T>(sums, slabs);
    } else {
      const unsigned thread = this_thread();
      const float* scales = problem_.row_scales() +
                            min(first_strip + static_cast<int>(thread / 32 % 4), problem_.strips() - 1) * kStripRows +
                            thread % 32 / 4;
      const float of_row[2] = {scales[0], scales[8]};
      if (problem_.layout.encoding == Encoding::fp8_product) {
        run<Float8>(sums, slabs);
      } else {
        std::int32_t integers[kTokens / 2];
        run<std::int8_t>(integers, slabs);
#pragma unroll
        for (int i = 0; i < kTokens / 2; ++i) sums[i] = static_cast<float>(integers[i]);
      }
#pragma unroll
      for (int i = 0; i < kTokens / 2; ++i) sums[i] *= of_row[i % 4 / 2];
    }
  }

 private:
  static constexpr int kSteps = kTile / 16;

  BOLIDE_DEVICE void release_weights(int stage) {
    if (threadIdx.x % 32 == 0) rings_.weights.empty[stage].arrive();
  }

  BOLIDE_DEVICE void release_x(int stage) {
    const int lane = threadIdx.x % 32;
    if (!paired_) {
      if (lane == 0) rings_.x.empty[stage].arrive();
    } else if (lane < 2) {
      rings_.x.empty[stage].arrive_in_block(lane);
    }
  }

  // Where a lane finds its parts of a stage.
  struct Places {
    int words[4];  // Of each unit's first block.
    int entry, entry_stride;
    int column;
  };

  BOLIDE_DEVICE Places places() const {
    const unsigned thread = this_thread();
    const WeightLayout& layout = problem_.layout;
    const int g = thread % 32 / 4, q = thread % 4, slab = thread / 32 * layout.slab_bytes;
    Places found{.entry = slab + Decoder::kBlocks * kBlockBytes + layout.entry_at(4 * g),
                 .entry_stride = layout.entry_at(1),
                 .column = 2 * q};
#pragma unroll
    for (int u = 0; u < 4; ++u) found.words[u] = slab + in_block_at(g, u) + 4 * q;
    return found;
  }

  // One of the slab's two tiles of the warp's strip, as wgmma's operands.
  BOLIDE_DEVICE void decode(std::uint32_t (&operands)[kSteps][4], int tile, const char* stage, const Places& at) const {
    constexpr int kUnits = is_scaled(Decoder::kEncoding) ? 2 : 1;
    typename Decoder::Side sides[kUnits] = {};
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      Decoder::load_side(sides[i], problem_.layout,
                         PlainEntry{stage + at.entry + (kUnits > 1 ? (2 * tile + i) * at.entry_stride : 0)});
    }
#pragma unroll
    for (int j = 0; j < 2 * kSteps; ++j) {
      const int chunk = tile * 2 * kSteps + j, u = Decoder::unit_of(chunk);
      std::uint32_t words[Decoder::kBlocks];
#pragma unroll
      for (int block = 0; block < Decoder::kBlocks; ++block)
        words[block] = *reinterpret_cast<const std::uint32_t*>(stage + at.words[u] + block * kBlockBytes);
#pragma unroll
      for (int half = 0; half < 2; ++half)
        operands[j / 2][j % 2 * 2 + half] = Decoder::decode(words, sides[u % kUnits], half, Decoder::index_of(chunk));
    }
    Decoder::correct(operands, sides[0], [&](int j) { return tile * kTile + 8 * j + at.column; }, problem_.overflow);
  }

  // One tile's products are still running while the next is decoded and issued.
  template <class Operand, class Sum>
  BOLIDE_DEVICE void run(Sum (&sums)[kTokens / 2], int slabs) {
    constexpr bool kDecodes = is_decoded(Decoder::kEncoding);
    constexpr int kWeightTiles = kDecodes ? 2 : kXTiles;
    const Places at = kDecodes ? places() : Places{};
    std::uint32_t operands[2][kSteps][4];
    int x_in_use = -1, weights_in_use = -1;
#pragma unroll
    for (auto& sum : sums) sum = 0;
    pin(sums);
#pragma unroll 1
    for (int slab = 0; slab < slabs; ++slab) {
#pragma unroll
      for (int tile = 0; tile < 2; ++tile) {
        if (tile % kWeightTiles == 0) rings_.weights.wait_until_full(weights_);
        if constexpr (kDecodes) decode(operands[tile], tile, weight_stage(weights_.stage), at);
        if (tile % kXTiles == 0) rings_.x.wait_until_full(x_);
        const auto x = TileDescriptor::of_tiles(x_stage(x_.stage) + tile % kXTiles * kTokens * kTile);
        const auto patches = TileDescriptor::of_patches(reinterpret_cast<T*>(weight_stage(weights_.stage)) +
                                                        (tile % kWeightTiles * kGroups + group_) * kTileElements);
        begin_products();
#pragma unroll
        for (int step = 0; step < kSteps; ++step) {
          if constexpr (kDecodes) {
            multiply<T, /*kTransposed=*/false>(sums, operands[tile][step], x + step * 16, true);
          } else {
            multiply<Operand>(sums, patches + in_patch(0, step * 16), x + step * 16, true);
          }
        }
        commit_products();
        if (kDecodes && tile == 1) {
          __syncwarp();
          release_weights(weights_.stage);
        }
        wait_for_products<1>();
        if (tile % kXTiles == 0 && x_in_use >= 0) {
          release_x(x_in_use);
          if (!kDecodes) release_weights(weights_in_use);
        }
        x_in_use = x_.stage;
        weights_in_use = weights_.stage;
        if (tile % kXTiles == kXTiles - 1) x_.advance(counts_.x);
        if (tile % kWeightTiles == kWeightTiles - 1) weights_.advance(counts_.weights);
      }
    }
    wait_for_products<0>();
    pin(sums);
    release_x(x_in_use);
    if (!kDecodes) release_weights(weights_in_use);
  }

  const LinearProblem& problem_;
  const LinearStages& counts_;
  const bool paired_;
  char* const stages_;
  WideRings& rings_;
  const int group_ = kGroups > 1 ? uniform_warp() / 4 : 0;
  Cursor weights_, x_;
};

}  // namespace bolide::cuda
