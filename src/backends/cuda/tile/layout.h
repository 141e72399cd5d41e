// Where elements lie in a tile. They are stored in the order that tensor cores read from
// shared memory, so a plain copy brings them in, ready for use and free of bank conflicts.
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace bolide::cuda {

inline constexpr int kTile = 64;
inline constexpr int kTileElements = kTile * kTile;

// A 64 x 64 tile with the 128-byte swizzle. Runs of 8 columns stay together.
BOLIDE_PORTABLE int in_tile(int row, int column) { return row * kTile + (column ^ (row % 8 * 8)); }

}  // namespace bolide::cuda
