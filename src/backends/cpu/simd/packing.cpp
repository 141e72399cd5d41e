#include "backends/cpu/simd/packing.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "backends/cpu/simd/coded_panel.h"
#include "backends/cpu/simd/panel.h"

namespace bolide::cpu::simd {
namespace {

// Reads a panel's rows, densely.
void read_panel_rows(const Constant& constant, std::int64_t panel, std::byte* rows) {
  const Weight& weight = *constant.weight;
  const int parts = constant.packing == gated_panels ? 2 : 1;
  const std::int64_t part_rows = weight.rows() / parts, room = kPanelWidth / parts;
  const std::int64_t count = std::min(room, part_rows - panel * room);
  for (int part = 0; part < parts; ++part, rows += room * weight.row_bytes()) {
    weight.read(part * part_rows + panel * room, count, rows);
    std::memset(rows + count * weight.row_bytes(), 0, (room - count) * weight.row_bytes());
  }
}

void write_plain_panel(const Weight& weight, const std::byte* rows, std::byte* panel) {
  // So much of a panel's depth stays in the first cache while its columns are written.
  constexpr std::int64_t kDepthAtOnce = 128;
  const DType dtype = weight.dtype();
  const std::int64_t depth = weight.columns();
  for (std::int64_t done = 0; done < depth; done += kDepthAtOnce) {
    for (int column = 0; column < kPanelWidth; ++column) {
      write_column(panel + panel_bytes(dtype, done), column, &rows[(column * depth + done) * size_of(dtype)], dtype,
                   std::min(kDepthAtOnce, depth - done));
    }
  }
}

std::int64_t bytes_per_panel(const Weight& weight) {
  return weight.format() ? CodedPanel(weight).bytes() : panel_bytes(weight.dtype(), weight.columns());
}

}  // namespace

Constant packed(const WeightPtr& weight, Packing packing) {
  return {weight, packing, divide_up(weight->rows(), kPanelWidth) * bytes_per_panel(*weight)};
}

std::int64_t piece_count(const Constant& constant) { return divide_up(constant.weight->rows(), kPanelWidth); }

void load_pieces(const Constant& constant, std::int64_t first, std::int64_t end, std::byte* target) {
  const Weight& weight = *constant.weight;
  if (constant.packing == row_major) {
    const std::int64_t row = first * kPanelWidth;
    weight.read(row, std::min(end * kPanelWidth, weight.rows()) - row, target + row * weight.row_bytes());
    return;
  }
  const auto rows = std::make_unique_for_overwrite<std::byte[]>(kPanelWidth * weight.row_bytes());
  for (std::int64_t panel = first; panel < end; ++panel) {
    read_panel_rows(constant, panel, rows.get());
    std::byte* const out = target + panel * bytes_per_panel(weight);
    weight.format() ? CodedPanel(weight).write(rows.get(), out) : write_plain_panel(weight, rows.get(), out);
  }
}

void read_row(const Constant& constant, const std::byte* packed, std::int64_t row, float* values) {
  const Weight& weight = *constant.weight;
  const std::byte* panel = packed + row / kPanelWidth * bytes_per_panel(weight);
  const int column = static_cast<int>(row % kPanelWidth);
  if (weight.format()) return CodedPanel(weight).read_column(panel, column, values);
  const auto dense = std::make_unique_for_overwrite<std::byte[]>(weight.row_bytes());
  read_column(panel, column, dense.get(), weight.dtype(), weight.columns());
  convert(dense.get(), weight.dtype(), values, DType::f32, weight.columns());
}

}  // namespace bolide::cpu::simd
