// Look-ups, norms, rounding and pointwise ops.
#include <vector>

#include "backends/cpu/cpu_device.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/simd/packing.h"
#include "backends/cpu/simd/tactics.h"
#include "ops/norm.h"
#include "ops/pointwise.h"
#include "ops/quantize.h"
#include "ops/rows.h"

namespace bolide::cpu::simd {
namespace {

// Reads the table as panels, so that a head that is tied to it needs no second copy.
class EmbedKernel final : public Kernel {
 public:
  explicit EmbedKernel(Constant table) : table_(std::move(table)) {}

  Constant constant(std::size_t, const WeightPtr&) const override { return table_; }

  void launch(const Call& call) const override {
    CpuDevice::of(call).pool().for_each(call.sizes.rows, [&](std::int64_t row) {
      read_row(CpuDevice::of(call).routines(), table_, call.input<std::byte>(Embed::table),
               call.input<std::int32_t>(Embed::indexes)[row], call.output<float>() + row * table_.weight->columns());
    });
  }

 private:
  Constant table_;
};

// Calls body(routines, call, first, count) on ranges of the elements of a value of this type.
template <class Body>
std::unique_ptr<Kernel> over_elements(const Type& type, Body body) {
  return kernel_from([type, body](const Call& call) {
    CpuDevice& device = CpuDevice::of(call);
    device.pool().for_ranges(type.elements(call.sizes), kGrainElements, [&](std::int64_t first, std::int64_t end) {
      body(device.routines(), call, first, end - first);
    });
  });
}

// Calls body(routines, call, row, width) on each row of a value of this type.
template <class Body>
std::unique_ptr<Kernel> over_rows(const Type& type, Body body) {
  return kernel_from([rows = type.shape.front(), width = type.width(), body](const Call& call) {
    CpuDevice& device = CpuDevice::of(call);
    device.pool().for_ranges(rows.at(call.sizes), kGrainElements / width, [&](std::int64_t first, std::int64_t end) {
      for (std::int64_t row = first; row < end; ++row) body(device.routines(), call, row, width);
    });
  });
}

}  // namespace

std::unique_ptr<Kernel> make_embed(const Graph& graph, const Node& node) {
  if (!node.as<Embed>() || !graph.value(node.input(Embed::table)).weight) return nullptr;
  return std::make_unique<EmbedKernel>(
      packed(graph.value(node.input(Embed::table)).weight, {.twelve_bits = node.as<Embed>()->twelve_bits}));
}

std::unique_ptr<Kernel> make_norm(const Graph& graph, const Node& node) {
  if (!node.as<Norm>()) return nullptr;
  return kernel_from([op = *node.as<Norm>(), type = graph.type(node.input(Norm::x)),
                      width = graph.type(node.input(Norm::gain)).width()](const Call& call) {
    CpuDevice& device = CpuDevice::of(call);
    const std::int64_t groups = type.elements(call.sizes) / width;
    device.pool().for_ranges(groups, kGrainElements / width, [&](std::int64_t first, std::int64_t end) {
      for (std::int64_t group = first; group < end; ++group) {
        device.routines().normalize({.x = call.input<float>(Norm::x) + group * width,
                                     .gain = call.input<float>(Norm::gain),
                                     .bias = call.input<float>(Norm::bias),
                                     .y = call.output<float>() + group * width,
                                     .width = width,
                                     .epsilon = op.epsilon,
                                     .centered = op.kind == Norm::layer});
      }
    });
  });
}

std::unique_ptr<Kernel> make_pointwise(const Graph& graph, const Node& node) {
  if (const auto* op = node.as<Activate>()) {
    return over_elements(graph.type(node.input(0)), [kind = op->activation](const Routines& routines, const Call& call,
                                                                            std::int64_t first, std::int64_t count) {
      routines.activate(kind, call.input<float>(0) + first, call.output<float>() + first, count);
    });
  }
  if (const auto* op = node.as<Binary>()) {
    return over_elements(graph.type(node.input(0)), [kind = op->kind](const Routines& routines, const Call& call,
                                                                      std::int64_t first, std::int64_t count) {
      const float *a = call.input<float>(0) + first, *b = call.input<float>(1) + first;
      float* y = call.output<float>() + first;
      kind == Binary::add ? routines.blend(a, 1, b, 1, y, count) : routines.multiply(a, b, y, count);
    });
  }
  return nullptr;
}

std::unique_ptr<Kernel> make_round(const Graph& graph, const Node& node) {
  if (!node.as<Round>()) return nullptr;
  return over_rows(graph.type(node.input(0)), [how = node.as<Round>()->rounding](const Routines& routines,
                                                                                 const Call& call, std::int64_t row,
                                                                                 std::int64_t width) {
    for (std::int64_t at = row * width, end = at + width, size = how.group ? how.group : width; at < end; at += size) {
      routines.round({.x = call.input<float>(0) + at,
                      .count = std::min(size, end - at),
                      .code = how.code,
                      .scale = how.scale,
                      .y = call.output<float>() + at});
    }
  });
}

std::unique_ptr<Kernel> make_quantize(const Graph& graph, const Node& node) {
  if (!node.as<Quantize>()) return nullptr;
  return over_rows(
      graph.type(node.input(Quantize::x)),
      [op = *node.as<Quantize>()](const Routines& routines, const Call& call, std::int64_t row, std::int64_t width) {
        const float* x = call.input<float>(Quantize::x) + row * width;
        std::vector<float> normed(op.norm ? width : 0);
        if (op.norm) {
          routines.normalize({.x = x,
                              .gain = call.input<float>(Quantize::gain),
                              .bias = call.input<float>(Quantize::bias),
                              .y = normed.data(),
                              .width = width,
                              .epsilon = op.norm->epsilon,
                              .centered = op.norm->kind == Norm::layer});
        }
        call.output<float>(Quantize::scales)[row] =
            routines.round({.x = op.norm ? normed.data() : x,
                            .count = width,
                            .code = op.rounding.code,
                            .scale = op.rounding.scale,
                            .codes = call.output<std::byte>(Quantize::codes) + row * width});
      });
}

// No Linear here takes the squares.
std::unique_ptr<Kernel> make_prescale(const Graph& graph, const Node& node) {
  if (!node.as<Prescale>()) return nullptr;
  return over_rows(graph.type(node.input(Prescale::x)),
                   [](const Routines&, const Call& call, std::int64_t row, std::int64_t width) {
                     const float* x = call.input<float>(Prescale::x) + row * width;
                     std::transform(x, x + width, call.input<float>(Prescale::gain), call.output<float>() + row * width,
                                    std::multiplies());
                   });
}

std::unique_ptr<Kernel> make_permute_columns(const Graph& graph, const Node& node) {
  if (!node.as<PermuteColumns>()) return nullptr;
  return over_rows(graph.type(node.input(PermuteColumns::x)),
                   [](const Routines&, const Call& call, std::int64_t row, std::int64_t width) {
                     const float* x = call.input<float>(PermuteColumns::x) + row * width;
                     std::transform(call.input<std::int32_t>(PermuteColumns::order),
                                    call.input<std::int32_t>(PermuteColumns::order) + width,
                                    call.output<float>() + row * width, [x](std::int32_t column) { return x[column]; });
                   });
}

}  // namespace bolide::cpu::simd
