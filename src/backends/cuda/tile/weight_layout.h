// How a weight lies in memory.
//
// It is a list of strips of 16 rows, and a strip a list of slabs of 128 columns, padded with zeros. A slab is a few
// blocks of 512 bytes, each one coalesced load of a warp, and then the words that scale them. In each block, lane
// 4 g + u owns 16 bytes, which hold parts of rows g and g + 8 in the four 8-column chunks of "unit" u.
//
// Unencoded weights are also what wgmma reads from shared memory: two patches of 64 columns with the 64-byte swizzle.
#pragma once

#include <cstdint>

#include "backends/cuda/tile/layout.h"

namespace bolide::cuda {

inline constexpr int kStripRows = 16;
inline constexpr int kStripsPerTile = kTile / kStripRows;
inline constexpr int kSlabColumns = 2 * kTile;
inline constexpr int kPatchElements = kStripRows * kTile;
inline constexpr int kBlockBytes = 512;

enum class Encoding : std::uint8_t {
  none,
  // 8-bit codes that are multiplied as they are. Two of them lie where one 16-bit element would, so a slab has 256
  // columns. Each row's float32 scale follows the strips.
  int8_product,
  fp8_product,
  // Decoded in registers; see decoders.cuh. Only `fine` kinds may have two scales in a unit.
  twelve_bits,
  int4,
  int4_fine,
  int6_fine,
  int8,
  fp4_fine,
  fp8,
};

BOLIDE_PORTABLE constexpr bool is_decoded(Encoding encoding) { return encoding >= Encoding::twelve_bits; }
BOLIDE_PORTABLE constexpr bool is_scaled(Encoding encoding) { return encoding > Encoding::twelve_bits; }
BOLIDE_PORTABLE constexpr bool multiplies_codes(Encoding encoding) {
  return encoding == Encoding::int8_product || encoding == Encoding::fp8_product;
}

// Of a 16-bit type.
BOLIDE_PORTABLE constexpr int blocks_in_slab(Encoding encoding) {
  switch (encoding) {
    case Encoding::int4:
    case Encoding::int4_fine:
    case Encoding::fp4_fine: return 2;
    case Encoding::int6_fine: return 3;
    case Encoding::int8:
    case Encoding::fp8: return 4;
    case Encoding::twelve_bits: return 6;
    default: return 8;
  }
}

// The bytes of a block that lane 4 g + u owns.
BOLIDE_PORTABLE int in_block_at(int g, int u) { return g * 64 + (u ^ g / 2) * 16; }

BOLIDE_PORTABLE int in_patch(int row, int column) {
  return (row / 8 * 2 + column / 32) * (kBlockBytes / 2) + in_block_at(row % 8, column % 32 / 8) / 2 + column % 8;
}

struct WeightLayout {
  BOLIDE_PORTABLE std::int64_t strip_bytes() const { return std::int64_t{slabs} * slab_bytes; }
  // From the end of the blocks.
  BOLIDE_PORTABLE int entry_at(int lane) const { return (lane >> side_shift) * side_bytes; }
  // For a weight with no encoding.
  BOLIDE_PORTABLE std::int64_t element(std::int64_t row, int column) const {
    return (row / kStripRows * 2 * slabs + column / kTile) * kPatchElements +
           in_patch(static_cast<int>(row % kStripRows), column % kTile);
  }

  Encoding encoding;
  int slabs;  // In a strip.
  int slab_bytes;
  // After the blocks come entries of one or two words, each word with a value for rows g and g + 8: a scale, and an
  // offset if there are any. Lane 4 g + u has entry (4 g + u) >> side_shift.
  int side_shift;
  int side_bytes;
  int to_second;  // In bytes, to the entry for a unit's second 16 columns. 0 if the same serves.
};

// Where rows of 12-bit slabs keep their exponents when too many lie outside their window.
struct OverflowRows {
  static constexpr int kMost = 1 << 23;

  std::uint8_t* exponents;  // kSlabColumns for each.
  std::uint32_t capacity;
  std::uint32_t* count;  // Goes on counting past the capacity.
};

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

// The narrow linear kernel takes steps of up to this many rows, unless sums must keep their order.
inline constexpr int kMostNarrowRows = 8;
constexpr bool is_narrow_step(int rows, bool deterministic) { return rows <= kMostNarrowRows && !deterministic; }

// Where Prescale's partial sums of squares lie. One covers the columns that a block of a linear kernel sees: a strip
// in a narrow step, where they are ordered by row, and else a tile, where they are ordered by part.
struct Squares {
  BOLIDE_PORTABLE bool starts_part(int column) const {
    return column % kStripRows == 0 && (are_per_strip || column % kTile == 0);
  }
  BOLIDE_PORTABLE int at(int row, int column) const {
    return are_per_strip ? row * divide_up(width, kStripRows) + column / kStripRows
                         : column / kTile * round_up(rows, 4) + row;
  }

  int rows;
  int width;
  bool are_per_strip;
};

}  // namespace bolide::cuda
