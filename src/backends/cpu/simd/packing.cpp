#include "backends/cpu/simd/packing.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "backends/cpu/simd/coded_panel.h"
#include "backends/cpu/simd/panel.h"

namespace bolide::cpu::simd {
namespace {

// The bits of Constant::packing.
constexpr int kPanels = 1, kGated = 2, kTwelveBits = 4;

// Reads a panel's rows, densely.
void read_panel_rows(const Constant& constant, std::int64_t panel, std::byte* rows) {
  const Weight& weight = *constant.weight;
  const int parts = constant.packing & kGated ? 2 : 1;
  const std::int64_t part_rows = weight.rows() / parts, room = kPanelWidth / parts;
  const std::int64_t count = std::min(room, part_rows - panel * room);
  for (int part = 0; part < parts; ++part, rows += room * weight.row_bytes()) {
    weight.read(part * part_rows + panel * room, count, rows);
    std::memset(rows + count * weight.row_bytes(), 0, (room - count) * weight.row_bytes());
  }
}

// One run's worth of a panel's depth stays in the first cache while its columns are written.
void write_plain_run(const Weight& weight, const std::byte* rows, std::int64_t first, std::byte* run) {
  const std::int64_t depth = weight.columns(), count = std::min<std::int64_t>(kTwelveBitRun, depth - first);
  for (int column = 0; column < kPanelWidth; ++column) {
    write_column(run, column, &rows[(column * depth + first) * size_of(weight.dtype())], weight.dtype(), count);
  }
}

void write_panel(const Constant& constant, const std::byte* rows, std::byte* panel, Spill& spill) {
  const Weight& weight = *constant.weight;
  if (weight.format()) return CodedPanel(weight).write(rows, panel);
  alignas(64) std::uint16_t plain[kTwelveBitRun * kPanelWidth] = {};
  for (std::int64_t first = 0; first < weight.columns(); first += kTwelveBitRun) {
    if (constant.packing & kTwelveBits) {
      write_plain_run(weight, rows, first, reinterpret_cast<std::byte*>(plain));
      const std::int64_t steps =
          std::min<std::int64_t>(TwelveBitRun::kSteps, steps_of(DType::bf16, weight.columns() - first));
      pack_twelve_bits(plain, static_cast<int>(steps), reinterpret_cast<TwelveBitRun*>(panel)[first / kTwelveBitRun],
                       spill);
    } else {
      write_plain_run(weight, rows, first, panel + panel_bytes(weight.dtype(), first));
    }
  }
}

std::int64_t bytes_per_panel(const Weight& weight, int packing) {
  if (packing & kTwelveBits) return divide_up(weight.columns(), kTwelveBitRun) * std::int64_t{sizeof(TwelveBitRun)};
  return weight.format() ? CodedPanel(weight).bytes() : panel_bytes(weight.dtype(), weight.columns());
}

}  // namespace

Constant packed(const WeightPtr& weight, Panels panels) {
  const int packing = kPanels | (panels.gated ? kGated : 0) | (panels.twelve_bits ? kTwelveBits : 0);
  return {weight, packing, divide_up(weight->rows(), kPanelWidth) * bytes_per_panel(*weight, packing)};
}

std::int64_t piece_count(const Constant& constant) { return divide_up(constant.weight->rows(), kPanelWidth); }

void load_pieces(const Constant& constant, std::int64_t first, std::int64_t end, std::byte* target, Spill& spill) {
  const Weight& weight = *constant.weight;
  if (constant.packing == Constant::kRowMajor) {
    const std::int64_t row = first * kPanelWidth;
    weight.read(row, std::min(end * kPanelWidth, weight.rows()) - row, target + row * weight.row_bytes());
    return;
  }
  const auto rows = std::make_unique_for_overwrite<std::byte[]>(kPanelWidth * weight.row_bytes());
  for (std::int64_t panel = first; panel < end; ++panel) {
    read_panel_rows(constant, panel, rows.get());
    write_panel(constant, rows.get(), target + panel * bytes_per_panel(weight, constant.packing), spill);
  }
}

void read_row(const Routines& routines, const Constant& constant, const std::byte* loaded, std::int64_t row,
              float* values) {
  const Weight& weight = *constant.weight;
  const std::byte* panel = loaded + row / kPanelWidth * bytes_per_panel(weight, constant.packing);
  const int column = static_cast<int>(row % kPanelWidth);
  if (weight.format()) return CodedPanel(weight).read_column(panel, column, values);
  const bool twelve_bits = constant.packing & kTwelveBits;
  for (std::int64_t first = 0; first < weight.columns(); first += kTwelveBitRun) {
    alignas(64) std::byte expanded[panel_bytes(DType::bf16, kTwelveBitRun)], dense[kTwelveBitRun * sizeof(float)];
    if (twelve_bits)
      routines.expand_twelve_bits(reinterpret_cast<const TwelveBitRun*>(panel)[first / kTwelveBitRun], expanded);
    const std::int64_t count = std::min<std::int64_t>(kTwelveBitRun, weight.columns() - first);
    read_column(twelve_bits ? expanded : panel + panel_bytes(weight.dtype(), first), column, dense, weight.dtype(),
                count);
    convert(dense, weight.dtype(), values + first, DType::f32, count);
  }
}

}  // namespace bolide::cpu::simd
