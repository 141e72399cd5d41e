// Tactics for the ops that work row by row.
#include "backends/cuda/kernels/rows.h"

#include "backends/cuda/kernels/pack.h"
#include "backends/cuda/packing.h"
#include "backends/cuda/tactics/tactics.h"
#include "ops/norm.h"
#include "ops/pointwise.h"
#include "ops/rotary.h"
#include "ops/rows.h"

namespace bolide::cuda {
namespace {

// The table is packed as a Linear's weight is, so a tied head shares it.
class EmbedKernel final : public Kernel {
 public:
  EmbedKernel(const Embed& op, const Weight& table)
      : dtype_(op.result),
        width_(static_cast<int>(table.columns())),
        layout_(layout_of(table, encoding_for(table, op.twelve_bits))) {}

  Constant constant(std::size_t, const WeightPtr& weight) const override { return in_strips(weight, layout_.encoding); }
  void launch(const Call& call) const override {
    CudaDevice& device = device_of(call);
    const void* table = call.input(Embed::table);
    launch_problem(device.queue(),
                   EmbedProblem{dtype_, layout_, call.sizes.rows, width_, call.input<std::int32_t>(Embed::indexes),
                                table, device.overflow_rows_of(table), call.output()});
  }

 private:
  DType dtype_;
  int width_;
  WeightLayout layout_;
};

}  // namespace

KernelPtr make_expand(const Graph&, const Node& node) {
  if (!node.as<Expand>()) return nullptr;
  return kernel_of([](const Call& call) {
    return ExpandProblem{call.sizes.rows,
                         call.step,
                         call.newest_tokens,
                         call.output<std::int32_t>(Expand::tokens),
                         call.output<std::int32_t>(Expand::positions),
                         call.output<std::int32_t>(Expand::entries)};
  });
}

KernelPtr make_rotations(const Graph& graph, const Node& node) {
  if (!node.as<Rotations>()) return nullptr;
  return kernel_of(
      [scaling = node.as<Rotations>()->scaling, pairs = width_of(graph.type(node.input(0)))](const Call& call) {
        return RotationsProblem{call.sizes.rows, pairs, scaling, call.step, call.input<float>(0), call.output<float>()};
      });
}

KernelPtr make_embed(const Graph& graph, const Node& node) {
  if (!node.as<Embed>() || node.as<Embed>()->result != graph.type(node.input(Embed::table)).dtype) return nullptr;
  return std::make_unique<EmbedKernel>(*node.as<Embed>(), *graph.value(node.input(Embed::table)).weight);
}

KernelPtr make_select_outputs(const Graph& graph, const Node& node) {
  if (!node.as<SelectOutputs>()) return nullptr;
  return kernel_of([type = graph.type(node.input(0))](const Call& call) {
    return SelectProblem{type.dtype, call.sizes.outputs, width_of(type), call.step, call.input(0), call.output()};
  });
}

KernelPtr make_pointwise(const Graph& graph, const Node& node) {
  const auto* activate = node.as<Activate>();
  const auto* binary = node.as<Binary>();
  if (!activate && !binary) return nullptr;
  return kernel_of([type = graph.type(node.input(0)), activation = activate ? activate->activation : Activation::none,
                    multiply = binary && binary->kind == Binary::multiply](const Call& call) {
    return PointwiseProblem{type.dtype,   type.elements(call.sizes), activation, multiply, call.input(0), call.input(1),
                            call.output()};
  });
}

KernelPtr make_norm(const Graph& graph, const Node& node) {
  if (!node.as<Norm>()) return nullptr;
  return kernel_of([op = *node.as<Norm>(), type = graph.type(node.input(Norm::x)),
                    width = width_of(graph.type(node.input(Norm::gain)))](const Call& call) {
    return NormProblem{type.dtype,
                       type.elements(call.sizes) / width,
                       width,
                       op.kind == Norm::layer,
                       op.epsilon,
                       call.input(Norm::x),
                       call.input<float>(Norm::gain),
                       call.input<float>(Norm::bias),
                       call.output()};
  });
}

KernelPtr make_prescale(const Graph& graph, const Node& node) {
  if (!node.as<Prescale>()) return nullptr;
  const Type& type = graph.type(node.input(Prescale::x));
  if (type.width() % 4 != 0) return nullptr;
  static_assert(Prescale::kColumns == kStripRows);
  return kernel_of([type](const Call& call) {
    return PrescaleProblem{type.dtype,
                           rows_of(type, call),
                           is_narrow_step(rows_of(type, call), call.limits.deterministic),
                           width_of(type),
                           call.input(Prescale::x),
                           call.input<float>(Prescale::gain),
                           call.output(Prescale::scaled),
                           call.output<float>(Prescale::squares)};
  });
}

KernelPtr make_sample(const Graph& graph, const Node& node) {
  if (!node.as<Sample>()) return nullptr;
  return kernel_of([vocabulary = width_of(graph.type(node.input(0)))](const Call& call) {
    return SampleProblem{call.sizes.outputs,   vocabulary,         call.step,
                         call.input<float>(0), call.newest_tokens, call.chosen};
  });
}

}  // namespace bolide::cuda
