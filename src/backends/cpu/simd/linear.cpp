#include "backends/cpu/simd/linear.h"

#include <algorithm>

#include "backends/cpu/simd/packing.h"
#include "backends/cpu/simd/tactics.h"

namespace bolide::cpu::simd {

LinearKernel::LinearKernel(const Graph& graph, const Node& node)
    : op_(*node.as<Linear>()),
      rows_(graph.type(node.input(Linear::x)).shape.front()),
      depth_(graph.type(node.input(Linear::x)).width()),
      width_(graph.type(node.outputs.front()).width()),
      panel_columns_(kPanelWidth / (op_.gated ? 2 : 1)),
      panels_(divide_up(width_, panel_columns_)),
      weight_(
          packed(graph.value(node.input(Linear::weight)).weight, {.gated = op_.gated, .twelve_bits = op_.twelve_bits})),
      panel_bytes_(weight_.bytes / panels_) {}

Constant LinearKernel::constant(std::size_t input, const WeightPtr& weight) const {
  return input == Linear::weight ? weight_ : Kernel::constant(input, weight);
}

void LinearKernel::launch(const Call& call) const {
  // A thread takes at least this many weights for one tile, and fewer for several.
  constexpr std::int64_t kGrainWeights = 64 << 10;
  ThreadPool& pool = CpuDevice::of(call).pool();
  const std::int64_t rows = rows_.at(call.sizes), bands = divide_up(rows, kBandRows);
  pool.for_ranges(rows, kGrainElements / depth_, [&](std::int64_t first, std::int64_t end) {
    for (std::int64_t row = first; row < end; ++row) write_operand(call, row);
  });
  const std::int64_t grain = kGrainWeights / (depth_ * kPanelWidth * divide_up(rows, kMaxTileRows));
  pool.for_ranges(bands * panels_, grain, [&](std::int64_t first, std::int64_t end) {
    for (std::int64_t item = first; item < end; ++item) {
      const std::int64_t band = item / panels_, first_row = rows * band / bands;
      multiply(call, {.panel = item % panels_,
                      .first_row = first_row,
                      .rows = static_cast<int>(rows * (band + 1) / bands - first_row),
                      .is_last = item + 1 == end});
    }
  });
}

void LinearKernel::finish(const Call& call, const float* sums, const float* column_scales, std::int64_t panel,
                          std::int64_t row, int rows) const {
  const std::int64_t column = panel * panel_columns_, at = row * width_ + column;
  const auto *bias = call.input<float>(Linear::bias), *residual = call.input<float>(Linear::residual),
             *row_scales = call.input<float>(Linear::x_scales), *addend = call.input<float>(Linear::addend);
  CpuDevice::of(call).routines().finish({.sums = sums,
                                         .rows = rows,
                                         .columns = static_cast<int>(std::min(panel_columns_, width_ - column)),
                                         .column_scales = column_scales,
                                         .row_scales = row_scales ? row_scales + row : nullptr,
                                         .addend = addend ? addend + at + (op_.gated ? row * width_ : 0) : nullptr,
                                         .bias = bias ? bias + column : nullptr,
                                         .activation = op_.activation,
                                         .gated = op_.gated,
                                         .residual = residual ? residual + at : nullptr,
                                         .y = call.output<float>() + at,
                                         .width = width_});
}

std::unique_ptr<Kernel> make_linear(const Graph& graph, const Node& node) {
  const auto* op = node.as<Linear>();
  if (!op || op->append || op->rounding || node.has_input(Linear::squares) || node.has_input(Linear::next_gain))
    return nullptr;
  const WeightPtr& weight = graph.value(node.input(Linear::weight)).weight;
  if (!weight) return nullptr;
  const bool of_integers = op->x_code == Code::int8 && weight->format() && is_integer(weight->format()->code);
  if (node.has_input(Linear::x_scales) && !of_integers) return nullptr;
  return weight->format() ? make_coded_linear(graph, node) : make_plain_linear(graph, node);
}

}  // namespace bolide::cpu::simd
