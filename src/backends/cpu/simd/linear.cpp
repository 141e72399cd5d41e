// Linear, on weights in panels.
//
// The input is first copied to the workspace as operands: [block of the depth][row][kOperandRowBytes]. A thread then
// walks its panels front to back, one block at a time. Every tile of rows meets the block while it is in the cache, and
// they share the work of fetching the next one, so the weights stream in at an even pace however many rows there are.
#include "ops/linear.h"

#include <algorithm>

#include "backends/cpu/cpu_device.h"
#include "backends/cpu/simd/packing.h"
#include "backends/cpu/simd/tactics.h"

namespace bolide::cpu::simd {
namespace {

// Rows that share one pass over the weights.
constexpr int kBandRows = 43 * kMaxTileRows;
// Bytes, when there is only one tile. More would fetch much of what another thread is about to read.
constexpr int kFetchAhead = 4 << 10;
// A thread takes at least this many weights for one tile, and fewer for several.
constexpr std::int64_t kGrainWeights = 64 << 10;

class LinearKernel final : public Kernel {
 public:
  LinearKernel(const Linear& op, const Type& x, const Type& weight)
      : activation_(op.activation),
        gated_(op.gated),
        rows_(x.shape.front()),
        dtype_(weight.dtype),
        depth_(x.width()),
        width_(weight.shape.front().size / (gated_ ? 2 : 1)),
        panel_columns_(kPanelWidth / (gated_ ? 2 : 1)),
        panels_(divide_up(width_, panel_columns_)) {}

  Constant constant(std::size_t input, const WeightPtr& weight) const override {
    return input == Linear::weight ? packed(weight, gated_ ? gated_panels : panels) : Kernel::constant(input, weight);
  }

  std::int64_t workspace_bytes(const StepLimits& limits) const override {
    return rows_.at(limits.sizes()) * round_up(depth_ * size_of(DType::f32), kOperandRowBytes);
  }

  void launch(const Call& call) const override {
    ThreadPool& pool = CpuDevice::of(call).pool();
    const std::int64_t rows = rows_.at(call.sizes), bands = divide_up(rows, kBandRows);
    pool.for_ranges(rows, kGrainElements / depth_,
                    [&](std::int64_t first, std::int64_t end) { write_operands(call, first, end); });
    const std::int64_t grain = kGrainWeights / (depth_ * kPanelWidth * divide_up(rows, kMaxTileRows));
    pool.for_ranges(bands * panels_, grain, [&](std::int64_t first, std::int64_t end) {
      for (std::int64_t item = first; item < end; ++item) {
        const std::int64_t band = item / panels_, first_row = rows * band / bands;
        multiply(call, item % panels_, first_row, static_cast<int>(rows * (band + 1) / bands - first_row),
                 /*is_last=*/item + 1 == end);
      }
    });
  }

 private:
  std::byte* operand(const Call& call, std::int64_t block, std::int64_t row) const {
    return static_cast<std::byte*>(call.workspace) + (block * rows_.at(call.sizes) + row) * kOperandRowBytes;
  }

  void write_operands(const Call& call, std::int64_t first_row, std::int64_t end_row) const {
    const ProductRoutines& product = CpuDevice::of(call).routines().product(dtype_);
    const std::int64_t block_depth = product.operand_depth();
    for (std::int64_t row = first_row; row < end_row; ++row) {
      for (std::int64_t block = 0, done = 0; done < depth_; ++block, done += block_depth) {
        product.write_operand(call.input<float>(Linear::x) + row * depth_ + done,
                              static_cast<int>(std::min(block_depth, depth_ - done)), 1, operand(call, block, row));
      }
    }
  }

  // With `is_last`, the next panel is another thread's to fetch.
  void multiply(const Call& call, std::int64_t panel, std::int64_t first_row, int rows, bool is_last) const {
    const ProductRoutines& product = CpuDevice::of(call).routines().product(dtype_);
    const int tiles = divide_up(rows, product.tile_rows), stride = step_bytes(dtype_);
    const int block_steps = product.operand_depth() / depth_per_step(dtype_);
    const std::byte* weights = call.input<std::byte>(Linear::weight) + panel * panel_bytes(dtype_, depth_);
    alignas(64) float sums[kBandRows][kPanelWidth];

    for (std::int64_t block = 0, left = steps_of(dtype_, depth_); left > 0; ++block) {
      const int steps = static_cast<int>(std::min<std::int64_t>(left, block_steps));
      left -= steps;
      Tile tile{.panel = weights,
                .stride = stride,
                .steps = steps,
                .sums_stride = kPanelWidth,
                .accumulate = block > 0,
                .prefetch = weights + (tiles == 1 ? kFetchAhead : block_steps * stride)};
      if (tiles == 1 || left > 0 || !is_last) tile.prefetch_stride = divide_up(stride, tiles);
      for (int index = 0, row = 0; index < tiles; ++index) {
        const int height = (rows - row) / (tiles - index);
        tile.operand = operand(call, block, first_row + row);
        tile.sums = sums[row];
        product.multiply[height](tile);
        if (left == 0) finish(call, sums[row], panel, first_row + row, height);
        tile.prefetch += tile.prefetch_stride * steps;
        row += height;
      }
      weights += steps * stride;
    }
  }

  void finish(const Call& call, const float* sums, std::int64_t panel, std::int64_t row, int rows) const {
    const std::int64_t column = panel * panel_columns_, at = row * width_ + column;
    const auto *bias = call.input<float>(Linear::bias), *residual = call.input<float>(Linear::residual);
    CpuDevice::of(call).routines().finish({.sums = sums,
                                           .rows = rows,
                                           .columns = static_cast<int>(std::min(panel_columns_, width_ - column)),
                                           .bias = bias ? bias + column : nullptr,
                                           .activation = activation_,
                                           .gated = gated_,
                                           .residual = residual ? residual + at : nullptr,
                                           .y = call.output<float>() + at,
                                           .width = width_});
  }

  Activation activation_;
  bool gated_;
  Dim rows_;
  DType dtype_;
  std::int64_t depth_, width_;
  std::int64_t panel_columns_;  // Of the result.
  std::int64_t panels_;
};

}  // namespace

std::unique_ptr<Kernel> make_linear(const Graph& graph, const Node& node) {
  const auto* op = node.as<Linear>();
  if (!op || op->append || node.has_input(Linear::squares) || node.has_input(Linear::next_gain) ||
      node.has_input(Linear::x_scales) || !graph.value(node.input(Linear::weight)).weight) {
    return nullptr;
  }
  return std::make_unique<LinearKernel>(*op, graph.type(node.input(Linear::x)), graph.type(node.input(Linear::weight)));
}

}  // namespace bolide::cpu::simd
