#include "backends/cpu/adapter_tactics.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/cpu/cpu_device.h"
#include "backends/cpu/kernel.h"
#include "ops/adapter.h"

namespace bolide::cpu {
namespace {

using simd::kOperandRowBytes;
using simd::kPanelWidth;

// One row's terms, element by element.
std::vector<float> low_rank_row(const LowRankShape& shape, DType dtype, const AdapterGroup& group,
                                const std::vector<float>& x) {
  const LowRankLayout layout = low_rank_layout(dtype);
  const LowRankEntry entry = group.entry(shape.site);
  const auto weight = [&](std::int64_t offset, std::int64_t element) {
    float value = 0;
    convert(group.image + offset + element * size_of(dtype), dtype, &value, DType::f32, 1);
    return double{value};
  };
  std::vector<double> shrunk(entry.total_rank());
  for (int i = 0; i < entry.total_rank(); ++i) {
    for (int k = 0; k < shape.depth; ++k) shrunk[i] += x[k] * weight(entry.down, layout.down.at(i, k, shape.depth));
  }
  std::vector<float> y;
  std::int64_t first = 0;
  for (int part = 0, first_rank = 0; part < kMaxLowRankParts; first_rank += entry.ranks[part++]) {
    const int rank = entry.ranks[part];
    for (int feature = 0; feature < shape.part_features[part]; ++feature) {
      double sum = 0;
      for (int i = 0; i < rank; ++i) {
        sum += shrunk[first_rank + i] * weight(entry.up, first + layout.up.at(feature, i, rank));
      }
      y.push_back(static_cast<float>(sum));
    }
    first += layout.up.elements(shape.part_features[part], rank);
  }
  return y;
}

// Two products with the register tile of the linear layers, so a row's bits do not depend on its group. The workspace
// holds A x for each row.
class PanelLowRank final : public Kernel {
 public:
  PanelLowRank(const Graph& graph, const Node& node)
      : shape_(low_rank_shape(graph, node)), dtype_(node.as<LowRank>()->weights) {}

  std::int64_t workspace_bytes(const StepLimits& limits) const override {
    return std::int64_t{shape_.on_outputs ? limits.outputs : limits.rows} * kRanks * size_of(DType::f32);
  }

  void launch(const Call& call) const override {
    ThreadPool& pool = CpuDevice::of(call).pool();
    const AdapterGroup* groups = shape_.groups(call.adapters);
    const int count = call.sizes.adapter_groups;
    int most_rank = 0;
    for (int i = 0; i < count; ++i) most_rank = std::max(most_rank, groups[i].entry(shape_.site).total_rank());
    const int panels = divide_up(most_rank, kPanelWidth), slices = divide_up(shape_.features, kSliceFeatures);
    pool.for_each(count * panels, [&](int item) { shrink(call, groups[item / panels], item % panels); });
    pool.for_each(count * slices, [&](int item) { expand(call, groups[item / slices], item % slices, slices); });
  }

 private:
  static constexpr int kRanks = kMaxLowRankParts * kMaxRank, kSliceFeatures = 1024;
  static_assert(kMaxRank * sizeof(float) <= kOperandRowBytes);

  struct Scratch {
    alignas(64) std::byte operand[AdapterGroup::kRows][kOperandRowBytes];
    alignas(64) float sums[AdapterGroup::kRows][kPanelWidth];
  };

  float* shrunk(const Call& call, std::int64_t row) const { return static_cast<float*>(call.workspace) + row * kRanks; }

  void multiply(const simd::ProductRoutines& product, Scratch& scratch, int rows, const std::byte* panel, int depth,
                bool accumulate) const {
    for (int row = 0; row < rows; row += product.tile_rows) {
      product.multiply[std::min(product.tile_rows, rows - row)](
          {.operand = scratch.operand[row],
           .panel = panel,
           .stride = simd::step_bytes(dtype_),
           .steps = static_cast<int>(simd::steps_of(dtype_, depth)),
           .sums = scratch.sums[row],
           .sums_stride = kPanelWidth,
           .accumulate = accumulate,
           .prefetch = panel + simd::kFetchAhead,
           .prefetch_stride = simd::step_bytes(dtype_)});
    }
  }

  void shrink(const Call& call, const AdapterGroup& group, int panel) const {
    const LowRankEntry entry = group.entry(shape_.site);
    if (panel * kPanelWidth >= entry.total_rank()) return;
    const simd::ProductRoutines& product = CpuDevice::of(call).routines().product(dtype_);
    const std::byte* weights = group.image + entry.down + panel * simd::panel_bytes(dtype_, shape_.depth);
    Scratch scratch;
    for (int done = 0; done < shape_.depth; done += product.operand_depth()) {
      const int depth = std::min(product.operand_depth(), shape_.depth - done);
      for (int i = 0; i < group.count; ++i) {
        product.write_operand(call.input<float>(0) + std::int64_t{group.rows[i]} * shape_.depth + done, depth, 1,
                              scratch.operand[i]);
      }
      multiply(product, scratch, group.count, weights + simd::panel_bytes(dtype_, done), depth, done > 0);
    }
    for (int i = 0; i < group.count; ++i) {
      std::ranges::copy(scratch.sums[i], shrunk(call, group.rows[i]) + std::int64_t{panel} * kPanelWidth);
    }
  }

  // Takes the same share of each part's panels.
  void expand(const Call& call, const AdapterGroup& group, int slice, int slices) const {
    const simd::ProductRoutines& product = CpuDevice::of(call).routines().product(dtype_);
    const LowRankEntry entry = group.entry(shape_.site);
    std::int64_t offset = entry.up;
    Scratch scratch;
    for (int part = 0, first_rank = 0, first_feature = 0; part < kMaxLowRankParts; ++part) {
      const int rank = entry.ranks[part], features = shape_.part_features[part];
      const int panels = divide_up(features, kPanelWidth);
      const std::int64_t panel_bytes = simd::panel_bytes(dtype_, rank);
      for (int i = 0; i < group.count; ++i) {
        product.write_operand(shrunk(call, group.rows[i]) + first_rank, rank, 1, scratch.operand[i]);
        std::ranges::fill(scratch.sums[i], 0.0f);
      }
      for (int panel = panels * slice / slices; panel < panels * (slice + 1) / slices; ++panel) {
        if (rank > 0) multiply(product, scratch, group.count, group.image + offset + panel * panel_bytes, rank, false);
        const int column = panel * kPanelWidth;
        for (int i = 0; i < group.count; ++i) {
          std::copy_n(scratch.sums[i], std::min(kPanelWidth, features - column),
                      call.output<float>() + std::int64_t{group.rows[i]} * shape_.features + first_feature + column);
        }
      }
      offset += panels * panel_bytes;
      first_rank += rank;
      first_feature += features;
    }
  }

  LowRankShape shape_;
  DType dtype_;
};

}  // namespace

LowRankLayout low_rank_layout(DType dtype) {
  const PanelShape panels{kPanelWidth, simd::depth_per_step(dtype)};
  return {panels, panels};
}

std::unique_ptr<Kernel> make_insert_embeddings(const Graph& graph, const Node& node) {
  if (!node.as<InsertEmbeddings>()) return nullptr;
  return kernel_from([row_bytes = graph.type(node.input(0)).bytes({.rows = 1})](const Call& call) {
    for (int row = 0; row < call.sizes.rows; ++row) {
      const std::byte* embedding = call.adapters.embeddings[row];
      if (embedding) std::memcpy(static_cast<std::byte*>(call.inputs[0]) + row * row_bytes, embedding, row_bytes);
    }
  });
}

std::unique_ptr<Kernel> make_reference_low_rank(const Graph& graph, const Node& node) {
  if (!node.as<LowRank>()) return nullptr;
  return kernel_from([shape = low_rank_shape(graph, node), weights = node.as<LowRank>()->weights,
                      dtype = graph.type(node.input(0)).dtype](const Call& call) {
    CpuDevice::of(call).pool().for_each(call.sizes.adapter_groups, [&](std::int64_t index) {
      const AdapterGroup& group = shape.groups(call.adapters)[index];
      for (const std::int64_t row : std::span(group.rows, group.count)) {
        std::vector<float> x(shape.depth);
        convert(call.input<std::byte>(0) + row * shape.depth * size_of(dtype), dtype, x.data(), DType::f32,
                shape.depth);
        convert(low_rank_row(shape, weights, group, x).data(), DType::f32,
                call.output<std::byte>() + row * shape.features * size_of(dtype), dtype, shape.features);
      }
    });
  });
}

std::unique_ptr<Kernel> make_panel_low_rank(const Graph& graph, const Node& node) {
  return node.as<LowRank>() ? std::make_unique<PanelLowRank>(graph, node) : nullptr;
}

}  // namespace bolide::cpu
