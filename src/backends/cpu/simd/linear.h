// Linear, on weights in panels: what is the same for every kind of panel.
//
// The input is first copied to the workspace as operands: [block of the depth][row][kOperandRowBytes]. A thread then
// walks its panels front to back, one block at a time. Every tile of rows meets the block while it is in the cache, and
// they share the work of fetching the next one, so the weights stream in at an even pace however many rows there are.
#pragma once

#include <memory>

#include "backends/cpu/cpu_device.h"
#include "ops/linear.h"

namespace bolide::cpu::simd {

class LinearKernel : public Kernel {
 public:
  LinearKernel(const Graph& graph, const Node& node);

  Constant constant(std::size_t input, const WeightPtr& weight) const final;
  void launch(const Call& call) const final;

 protected:
  // Rows that share one pass over the weights.
  static constexpr int kBandRows = 43 * kMaxTileRows;

  // Some rows of one panel's product.
  struct Band {
    std::int64_t panel, first_row;
    int rows;
    bool is_last;  // The next panel is another thread's to fetch.
  };

  // Calls body(first row within the band, rows) on tiles of nearly equal height.
  template <class Body>
  static void for_each_tile(int rows, int tiles, const Body& body) {
    for (int index = 0, row = 0; index < tiles; ++index) {
      const int height = (rows - row) / (tiles - index);
      body(row, height);
      row += height;
    }
  }

  std::int64_t rows(const Sizes& sizes) const { return rows_.at(sizes); }
  bool twelve_bits() const { return op_.twelve_bits; }
  std::int64_t depth() const { return depth_; }
  std::byte* operand(const Call& call, std::int64_t block, std::int64_t row) const {
    return static_cast<std::byte*>(call.workspace) + (block * rows(call.sizes) + row) * kOperandRowBytes;
  }
  const std::byte* weights_of(const Call& call, const Band& band) const {
    return call.input<std::byte>(Linear::weight) + band.panel * panel_bytes_;
  }
  void finish(const Call& call, const float* sums, const float* column_scales, std::int64_t panel, std::int64_t row,
              int rows) const;

 private:
  virtual void write_operand(const Call& call, std::int64_t row) const = 0;
  virtual void multiply(const Call& call, const Band& band) const = 0;

  Linear op_;
  Dim rows_;
  std::int64_t depth_, width_;
  std::int64_t panel_columns_;  // Of the result.
  std::int64_t panels_;
  Constant weight_;
  std::int64_t panel_bytes_;
};

std::unique_ptr<Kernel> make_plain_linear(const Graph& graph, const Node& node);
std::unique_ptr<Kernel> make_coded_linear(const Graph& graph, const Node& node);

}  // namespace bolide::cpu::simd
