// Where elements lie in tiles and packed weights. They are stored in the order that tensor cores read from
// shared memory, so a plain copy brings them in, ready for use and free of bank conflicts.
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace bolide::cuda {

inline constexpr int kTile = 64;
inline constexpr int kTileElements = kTile * kTile;

// A 64 x 64 tile with the 128-byte swizzle. Runs of 8 columns stay together.
BOLIDE_PORTABLE int in_tile(int row, int column) { return row * kTile + (column ^ (row % 8 * 8)); }

// A weight is a list of strips of 16 rows, and a strip a list of patches of 64 columns, padded with zeros. A patch is
// four blocks of 8 rows by 32 columns, each with the 64-byte swizzle: one coalesced load of a warp.
inline constexpr int kStripRows = 16;
inline constexpr int kPatchElements = kStripRows * kTile;
inline constexpr int kStripsPerTile = kTile / kStripRows;

BOLIDE_PORTABLE int in_patch(int row, int column) {
  return row / 8 * (8 * kTile) + column / 32 * (8 * 32) + row % 8 * 32 + (column % 32 ^ row % 8 / 2 * 8);
}

BOLIDE_PORTABLE std::int64_t in_packed_weight(std::int64_t row, int column, int columns) {
  return (row / kStripRows * divide_up(columns, kTile) + column / kTile) * kPatchElements +
         in_patch(static_cast<int>(row % kStripRows), column % kTile);
}

// Gates and rotations combine a feature with the one half a `span` after it. Their weights' rows are reordered so that
// a strip holds 8 features and then their 8 partners.
struct Pairing {
  static constexpr int kHalf = kStripRows / 2;

  // The feature in a strip's first row.
  BOLIDE_PORTABLE int first_feature(int strip) const {
    const int strips_per_span = span / kStripRows;
    return strip / strips_per_span * span + strip % strips_per_span * kHalf;
  }

  int span = kStripRows;  // Whole strips. A span of one leaves the order as it is.
};

// The narrow linear kernel takes steps of up to this many rows.
inline constexpr int kMostNarrowRows = 8;

// Where Prescale's partial sums of squares lie. One covers the columns that a block of a linear kernel sees: a strip
// in a narrow step, where they are ordered by row, and else a tile, where they are ordered by part.
struct Squares {
  BOLIDE_PORTABLE bool are_per_strip() const { return rows <= kMostNarrowRows; }
  BOLIDE_PORTABLE bool starts_part(int column) const {
    return column % kStripRows == 0 && (are_per_strip() || column % kTile == 0);
  }
  BOLIDE_PORTABLE int at(int row, int column) const {
    return are_per_strip() ? row * divide_up(width, kStripRows) + column / kStripRows
                           : column / kTile * round_up(rows, 4) + row;
  }

  int rows;
  int width;
};

}  // namespace bolide::cuda
