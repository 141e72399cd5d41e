// The rings of the wide linear kernel, and one consumer group's main loop over them.
#pragma once

#include "backends/cuda/kernels/linear.h"
#include "backends/cuda/tile/decoders.cuh"
#include "backends/cuda/tile/pipeline.cuh"
#include "backends/cuda/tile/warp_mma.cuh"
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
        tokens_(parameters.tiling.tokens),
        paired_(kGroups > 1 && parameters.tiling.paired),
        stages_(stages),
        rings_(rings) {}

  BOLIDE_DEVICE int x_bytes() const { return kShape.is_small() ? kXTiles * kTokens * kTile * 2 : counts_.x_bytes; }
  BOLIDE_DEVICE T* x_stage(int stage) const { return reinterpret_cast<T*>(stages_ + stage * x_bytes()); }
  BOLIDE_DEVICE char* weight_stage(int stage) const {
    return stages_ + counts_.x * x_bytes() + stage * counts_.weight_bytes;
  }

  // The product of the group's tile over that many slabs of depth. Sums past the tiling's tokens are zero, and those of
  // int8 codes are the bits of integers.
  BOLIDE_DEVICE void accumulate(float (&sums)[kTokens / 2], int slabs) {
    if constexpr (!is_decoded(Decoder::kEncoding)) {
      if (problem_.layout.encoding == Encoding::fp8_product) return run_at_width<Float8>(sums, slabs);
      if (problem_.layout.encoding == Encoding::int8_product) return run_at_width<std::int8_t>(sums, slabs);
    }
    run_at_width<T>(sums, slabs);
  }

 private:
  static constexpr int kSteps = kTile / 16;
  static constexpr int kSides = is_scaled(Decoder::kEncoding) ? 2 : 1;
  static constexpr bool kDecodes = is_decoded(Decoder::kEncoding);

  // The width is part of the instruction, and ptxas serializes products if a loop chooses among several.
  template <class Operand, int kWidth = kTokens>
  BOLIDE_DEVICE void run_at_width(float (&sums)[kTokens / 2], int slabs) {
    if constexpr (kWidth > kShape.fewest_tokens(Decoder::kEncoding)) {
      if (tokens_ < kWidth) return run_at_width<Operand, kWidth - LinearShape::kTokenStep>(sums, slabs);
    }
    std::conditional_t<is_decoded(Decoder::kEncoding), float, std::int32_t> own[kWidth / 2];
    run<Operand>(own, slabs);
#pragma unroll
    for (int i = 0; i < kTokens / 2; ++i) sums[i] = i < kWidth / 2 ? reinterpret_cast<const float&>(own[i]) : 0;
  }

  BOLIDE_DEVICE void release_weights(int stage) {
    if (lane_ == 0) rings_.weights.empty[stage].arrive();
  }

  // Of the stages before the cursors.
  BOLIDE_DEVICE void release_previous() {
    Barrier& empty = rings_.x.empty[(x_.stage == 0 ? counts_.x : x_.stage) - 1];
    if constexpr (kGroups > 1) {
      if (lane_ <= paired_) empty.arrive_in_block(paired_ ? lane_ : cluster_rank());
    } else if (lane_ == 0) {
      empty.arrive();
    }
    if (!kDecodes) release_weights((weights_.stage == 0 ? counts_.weights : weights_.stage) - 1);
  }

  // A lane's share of its warp's slab.
  struct Slab {
    std::uint32_t words[Decoder::kBlocks][4];  // Of each unit.
    typename Decoder::Side sides[kSides];      // Of the current tile's units.
  };

  // Where a lane finds it in a stage.
  struct Places {
    int row, entry;
  };

  BOLIDE_DEVICE Places places() const {
    const unsigned thread = this_thread();
    const int lane = thread % 32, slab = thread / 32 * problem_.layout.slab_bytes;
    return {slab + in_block_at(lane % 8, lane / 8),
            slab + Decoder::kBlocks * kBlockBytes + problem_.layout.entry_at(lane / 4 * 4)};
  }

  // Adds what the tile is the first to need.
  BOLIDE_DEVICE void load(Slab& slab, int tile, const char* stage, const Places& at) const {
#pragma unroll
    for (int block = 0; block < Decoder::kBlocks; ++block) {
      if (Decoder::first_tile_in(block) == tile)
        load_blocks</*kTransposed=*/false>(slab.words[block], stage + at.row + block * kBlockBytes);
    }
    if (tile > 0 && kSides == 1) return;
#pragma unroll
    for (int i = 0; i < kSides; ++i) {
      slab.sides[i] = {};
      Decoder::load_side(slab.sides[i], problem_.layout,
                         PlainEntry{stage + at.entry + (2 * tile + i) * problem_.layout.entry_at(1)});
    }
  }

  // One of the slab's two tiles, as wgmma's operands.
  BOLIDE_DEVICE void decode(std::uint32_t (&operands)[kSteps][4], int tile, const Slab& slab) const {
#pragma unroll
    for (int j = 0; j < 2 * kSteps; ++j) {
      const int chunk = tile * 2 * kSteps + j, u = Decoder::unit_of(chunk);
      std::uint32_t words[Decoder::kBlocks];
#pragma unroll
      for (int block = 0; block < Decoder::kBlocks; ++block) words[block] = slab.words[block][u];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        operands[j / 2][j % 2 * 2 + half] =
            Decoder::decode(words, slab.sides[u % kSides], half, Decoder::index_of(chunk));
      }
    }
    Decoder::correct(
        operands, slab.sides[0], tile, [&](int j) { return tile * kTile + 8 * j + lane_ % 4 * 2; }, problem_.overflow);
  }

  // One tile's products are still running while the next is decoded and issued.
  template <class Operand, class Sum, int kCount>
  BOLIDE_DEVICE void run(Sum (&sums)[kCount], int slabs) {
    constexpr int kWeightTiles = kDecodes ? 2 : kXTiles;
    const Places at = kDecodes ? places() : Places{};
    std::uint32_t operands[2][kSteps][4];
#pragma unroll
    for (auto& sum : sums) sum = 0;
    pin(sums);
#pragma unroll 1
    for (int index = 0; index < slabs; ++index) {
      Slab slab;
#pragma unroll
      for (int tile = 0; tile < 2; ++tile) {
        if (tile % kWeightTiles == 0) rings_.weights.wait_until_full(weights_);
        if constexpr (kDecodes) {
          load(slab, tile, weight_stage(weights_.stage), at);
          decode(operands[tile], tile, slab);
        }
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
        // Not earlier: the copy engine can overtake a load whose value nothing has waited for.
        if (kDecodes && tile == 1) release_weights(weights_.stage);
        wait_for_products<1>();
        if (tile % kXTiles == 0 && (tile > 0 || index > 0)) release_previous();
        if (tile % kXTiles == kXTiles - 1) x_.advance(counts_.x);
        if (tile % kWeightTiles == kWeightTiles - 1) weights_.advance(counts_.weights);
      }
    }
    wait_for_products<0>();
    pin(sums);
    release_previous();
  }

  const LinearProblem& problem_;
  const LinearStages& counts_;
  const int tokens_;
  const bool paired_;
  char* const stages_;
  WideRings& rings_;
  const int group_ = kGroups > 1 ? uniform_warp() / 4 : 0;
  const int lane_ = threadIdx.x % 32;
  Cursor weights_, x_;
};

}  // namespace bolide::cuda
