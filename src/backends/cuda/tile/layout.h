// Where elements lie in packed weights and in the KV cache.
//
// Both are made of 64 x 64 tiles in the order that tensor cores read from shared memory (the 128-byte swizzle), so
// one bulk copy brings a tile in, ready for use and free of bank conflicts.
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace bolide::cuda {

inline constexpr int kTile = 64;
inline constexpr int kTileElements = kTile * kTile;
inline constexpr int kPageSize = kTile;

// Runs of 8 columns stay together.
BOLIDE_PORTABLE int in_tile(int row, int column) { return row * kTile + (column ^ (row % 8 * 8)); }

// Tiles are ordered by row, then by column, and padded with zeros.
BOLIDE_PORTABLE std::int64_t in_packed_weight(std::int64_t row, int column, int columns) {
  return (row / kTile * divide_up(columns, kTile) + column / kTile) * kTileElements +
         in_tile(static_cast<int>(row % kTile), column % kTile);
}

// A page holds, for each head, the keys and then the values of its tokens. Heads that tiles divide are tiled.
struct KvCache {
  BOLIDE_PORTABLE std::int64_t head_in_page(int page, int head) const {
    return (std::int64_t{page} * kv_heads + head) * (2 * kPageSize * head_size);
  }

  BOLIDE_PORTABLE std::int64_t element(int entry, int head, bool is_value, int dimension) const {
    const int token = static_cast<unsigned>(entry) % kPageSize;
    return head_in_page(static_cast<unsigned>(entry) / kPageSize, head) +
           ((is_value ? kPageSize * head_size : 0) +
            (head_size % kTile == 0 ? dimension / kTile * kTileElements + in_tile(token, dimension % kTile)
                                    : token * head_size + dimension));
  }

  void* data;
  int kv_heads;
  int head_size;
};

// Gates and rotations combine a feature with the one half a `span` after it. The weight's rows are reordered so that
// both lie in one tile, 32 rows apart. With a span of 64 the order is unchanged.
struct Pairing {
  static constexpr int kHalf = kTile / 2;

  BOLIDE_PORTABLE int tiles_per_span() const { return divide_up(span / 2, kHalf); }
  BOLIDE_PORTABLE int tiles(int features) const { return divide_up(features, span) * tiles_per_span(); }
  // The feature in a tile's first row.
  BOLIDE_PORTABLE int first_feature(int tile) const {
    return tile / tiles_per_span() * span + tile % tiles_per_span() * kHalf;
  }

  int span = kTile;
};

}  // namespace bolide::cuda
