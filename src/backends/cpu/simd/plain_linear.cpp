// Linear on panels of floating-point weights. A block of 12-bit weights is expanded by the first tile that meets it.
#include <algorithm>

#include "backends/cpu/simd/linear.h"

namespace bolide::cpu::simd {
namespace {

class PlainLinear final : public LinearKernel {
 public:
  PlainLinear(const Graph& graph, const Node& node)
      : LinearKernel(graph, node), dtype_(graph.type(node.input(Linear::weight)).dtype) {}

  std::int64_t workspace_bytes(const StepLimits& limits) const override {
    return rows(limits.sizes()) * round_up(depth() * size_of(DType::f32), kOperandRowBytes);
  }

 private:
  void write_operand(const Call& call, std::int64_t row) const override {
    const ProductRoutines& product = CpuDevice::of(call).routines().product(dtype_);
    const std::int64_t block_depth = product.operand_depth();
    for (std::int64_t block = 0, done = 0; done < depth(); ++block, done += block_depth) {
      product.write_operand(call.input<float>(Linear::x) + row * depth() + done,
                            static_cast<int>(std::min(block_depth, depth() - done)), 1, operand(call, block, row));
    }
  }

  void multiply(const Call& call, const Band& band) const override {
    const ProductRoutines& product = CpuDevice::of(call).routines().product(dtype_);
    const int tiles = divide_up(band.rows, product.tile_rows), stride = step_bytes(dtype_);
    const int block_steps = product.operand_depth() / depth_per_step(dtype_);
    const int block_runs = block_steps / TwelveBitRun::kSteps;
    const int block_bytes = twelve_bits() ? block_runs * static_cast<int>(sizeof(TwelveBitRun)) : block_steps * stride;
    const std::byte* weights = weights_of(call, band);
    alignas(64) float sums[kBandRows][kPanelWidth];
    alignas(64) std::byte expanded[kOperandRowBytes * kPanelWidth];

    for (std::int64_t block = 0, left = steps_of(dtype_, depth()); left > 0; ++block, weights += block_bytes) {
      const int steps = static_cast<int>(std::min<std::int64_t>(left, block_steps));
      left -= steps;
      Tile tile{.panel = twelve_bits() ? expanded : weights,
                .stride = stride,
                .steps = steps,
                .sums_stride = kPanelWidth,
                .accumulate = block > 0,
                .prefetch = weights + (tiles == 1 ? kFetchAhead : block_bytes)};
      if (tiles == 1 || left > 0 || !band.is_last) tile.prefetch_stride = divide_up(block_bytes, block_steps * tiles);
      for_each_tile(band.rows, tiles, [&](int row, int height) {
        tile.operand = operand(call, block, band.first_row + row);
        tile.sums = sums[row];
        if (twelve_bits() && row == 0) {
          product.expand_and_multiply[height](
              tile, {reinterpret_cast<const TwelveBitRun*>(weights), expanded, /*keep=*/tiles > 1});
        } else {
          product.multiply[height](tile);
        }
        if (left == 0) finish(call, sums[row], nullptr, band.panel, band.first_row + row, height);
        tile.prefetch += tile.prefetch_stride * steps;
      });
    }
  }

  DType dtype_;
};

}  // namespace

std::unique_ptr<Kernel> make_plain_linear(const Graph& graph, const Node& node) {
  return std::make_unique<PlainLinear>(graph, node);
}

}  // namespace bolide::cpu::simd
