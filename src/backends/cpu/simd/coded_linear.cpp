// Linear on coded panels. A block is a whole number of runs. The operands' sums over each run follow them in the
// workspace.
#include <algorithm>

#include "backends/cpu/simd/linear.h"

namespace bolide::cpu::simd {
namespace {

class CodedLinear final : public LinearKernel {
 public:
  CodedLinear(const Graph& graph, const Node& node)
      : LinearKernel(graph, node),
        panel_(*graph.value(node.input(Linear::weight)).weight),
        input_size_(size_of(graph.type(node.input(Linear::x)).dtype)),
        product_(node.has_input(Linear::x_scales)                              ? &Routines::coded_int8
                 : graph.type(node.input(Linear::weight)).dtype == DType::bf16 ? &Routines::coded_bf16
                                                                               : &Routines::coded),
        most_blocks_(divide_up(panel_.runs(), block_runs(sizeof(float)))) {}

  std::int64_t workspace_bytes(const StepLimits& limits) const override {
    return rows(limits.sizes()) * (most_blocks_ * kOperandRowBytes + panel_.runs() * size_of(DType::f32));
  }

 private:
  int block_runs(int operand_size) const { return kOperandRowBytes / (operand_size * panel_.shape().depth); }

  float* run_sums(const Call& call, std::int64_t row) const {
    return reinterpret_cast<float*>(operand(call, most_blocks_, 0)) + row * panel_.runs();
  }

  void write_operand(const Call& call, std::int64_t row) const override {
    const CodedRoutines& product = CpuDevice::of(call).routines().*product_;
    const int runs = block_runs(product.operand_size), run_depth = panel_.shape().depth;
    const std::byte* x = call.input<std::byte>(Linear::x) + row * depth() * input_size_;
    float* const sums = run_sums(call, row);
    panel_.for_each_run([&](std::int64_t index, CodedPanel::Run run) {
      sums[index] =
          product.write_run(x + run.first * input_size_, run.count, run_depth,
                            operand(call, index / runs, row) + index % runs * run_depth * product.operand_size);
    });
  }

  void multiply(const Call& call, const Band& band) const override {
    const CodedRoutines& product = CpuDevice::of(call).routines().*product_;
    const CodedRoutines::Decoder& decoder = product.decoders[static_cast<int>(panel_.code())];
    const bool narrow = band.rows <= product.narrow_rows;
    const int tiles = divide_up(band.rows, product.tile_rows), runs = block_runs(product.operand_size);
    const int run_steps = panel_.shape().depth * product.operand_size / 4;
    const std::byte* panel = weights_of(call, band);
    alignas(64) float sums[kBandRows][kPanelWidth];
    alignas(64) std::byte expanded[kOperandRowBytes * kPanelWidth];
    std::fill_n(&sums[0][0], band.rows * kPanelWidth, 0.0f);

    for (std::int64_t block = 0, run = 0; run < panel_.runs(); ++block, run += runs) {
      const bool ends = run + runs >= panel_.runs();
      CodedTile tile{.run_sums_stride = panel_.runs(),
                     .runs = panel + panel_.run_at(run),
                     .shape = panel_.shape(),
                     .run_count = static_cast<int>(ends ? panel_.runs() - run : runs),
                     .expanded = expanded};
      if (!narrow) {
        decoder.expand(tile);
        tile.prefetch = tile.runs + runs * tile.shape.bytes();
        if (!ends || !band.is_last) tile.prefetch_stride = divide_up(tile.shape.bytes(), run_steps * tiles);
      }
      for_each_tile(band.rows, tiles, [&](int row, int height) {
        tile.operand = operand(call, block, band.first_row + row);
        tile.run_sums = run_sums(call, band.first_row + row) + run;
        tile.sums = sums[row];
        (narrow ? decoder.multiply[height] : product.multiply_expanded[height])(tile);
        if (ends)
          finish(call, sums[row], reinterpret_cast<const float*>(panel), band.panel, band.first_row + row, height);
        tile.prefetch += tile.prefetch_stride * run_steps * tile.run_count;
      });
    }
  }

  CodedPanel panel_;
  int input_size_;
  CodedRoutines Routines::* product_;
  std::int64_t most_blocks_;  // On any processor.
};

}  // namespace

std::unique_ptr<Kernel> make_coded_linear(const Graph& graph, const Node& node) {
  return std::make_unique<CodedLinear>(graph, node);
}

}  // namespace bolide::cpu::simd
