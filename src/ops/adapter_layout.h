// Adapters as kernels see them.
//
// An adapter's image opens with a LowRankEntry for each LowRank node of its program. Each entry points to two runs of
// weights. `down` has the A matrices of the node's parts stacked, [ranks, depth]. `up` has their B matrices, each
// [features, rank] and already scaled, one after the other. Ranks and the ends of panels are padded with zeros.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/portable.h"

namespace bolide {

inline constexpr int kRankTile = 16;  // Ranks are padded to a multiple of this.
inline constexpr int kMaxRank = 256;
inline constexpr int kMaxLowRankParts = 3;

// How a [rows, columns] matrix lies in memory: panels of `height` rows, each a series of tiles of `unit` columns. A
// tile is row-major in cells, and so is a cell. A place is the sum of its row's and its column's.
struct PanelShape {
  BOLIDE_PORTABLE std::int64_t panel_elements(int columns) const {
    return std::int64_t{height} * round_up(columns, unit);
  }
  BOLIDE_PORTABLE std::int64_t elements(int rows, int columns) const {
    return divide_up(rows, height) * panel_elements(columns);
  }
  BOLIDE_PORTABLE std::int64_t at(int row, int column, int columns) const {
    const int cell = row % height / cell_rows * (unit / cell_columns) + column % unit / cell_columns;
    return row / height * panel_elements(columns) + std::int64_t{column / unit} * height * unit +
           (cell * cell_rows + row % cell_rows) * cell_columns + column % cell_columns;
  }

  int height = 1;
  int unit = 1;
  int cell_rows = 1;
  int cell_columns = 1;
};

struct LowRankLayout {
  PanelShape down;
  PanelShape up;
};

struct alignas(16) LowRankEntry {
  BOLIDE_PORTABLE int total_rank() const { return ranks[0] + ranks[1] + ranks[2]; }

  std::int64_t down = 0;  // In bytes from the start of the image.
  std::int64_t up = 0;
  std::int32_t ranks[kMaxLowRankParts] = {};  // 0 for a part that the adapter leaves alone.
};

// Rows of one step that have the same adapter, or none.
struct AdapterGroup {
  static constexpr int kRows = 16;

  BOLIDE_PORTABLE LowRankEntry entry(int site) const {
    return image ? reinterpret_cast<const LowRankEntry*>(image)[site] : LowRankEntry{};
  }

  const std::byte* image = nullptr;
  std::int32_t count = 0;  // 0 in a group that only pads the step to its bucket.
  std::int32_t rows[kRows] = {};
};

// Set only in steps with adapters. Both lists have Sizes::adapter_groups groups.
struct StepAdapters {
  const AdapterGroup* row_groups = nullptr;
  const AdapterGroup* output_groups = nullptr;
  // For each row, the embedding that takes the place of its token's, or null.
  const std::byte* const* embeddings = nullptr;
};

// What a kernel needs to know of a LowRank node.
struct LowRankShape {
  const AdapterGroup* groups(const StepAdapters& step) const {
    return on_outputs ? step.output_groups : step.row_groups;
  }

  int site = 0;
  int depth = 0;
  int features = 0;
  bool on_outputs = false;
  int part_features[kMaxLowRankParts] = {};
};

}  // namespace bolide
