// Tactics for the ops of ops/quantize.h.
#include "ops/quantize.h"

#include "backends/cuda/kernels/rows.h"
#include "backends/cuda/tactics/tactics.h"

namespace bolide::cuda {
namespace {

NormProblem rounding_problem(const Type& type, const Rounding& rounding, const Call& call) {
  return {.dtype = type.dtype,
          .rows = rows_of(type, call),
          .width = width_of(type),
          .subtract_mean = false,
          .epsilon = 0,
          .x = call.input(0),
          .gain = nullptr,
          .bias = nullptr,
          .out = call.output(),
          .rounds = true,
          .code = rounding.code,
          .group = rounding.group,
          .scale = rounding.scale};
}

}  // namespace

KernelPtr make_round(const Graph& graph, const Node& node) {
  const auto* op = node.as<Round>();
  if (!op || bits_of(op->rounding.code) != 8) return nullptr;
  return kernel_of([rounding = op->rounding, type = graph.type(node.input(0))](const Call& call) {
    return rounding_problem(type, rounding, call);
  });
}

KernelPtr make_quantize(const Graph& graph, const Node& node) {
  const auto* op = node.as<Quantize>();
  if (!op || bits_of(op->rounding.code) != 8 || op->rounding.group != 0) return nullptr;
  return kernel_of([op = *op, type = graph.type(node.input(Quantize::x))](const Call& call) {
    NormProblem problem = rounding_problem(type, op.rounding, call);
    problem.scales = call.output<float>(Quantize::scales);
    if (op.norm) {
      problem.subtract_mean = op.norm->kind == Norm::layer;
      problem.epsilon = op.norm->epsilon;
      problem.gain = call.input<float>(Quantize::gain);
      problem.bias = call.input<float>(Quantize::bias);
    }
    return problem;
  });
}

KernelPtr make_permute_columns(const Graph& graph, const Node& node) {
  if (!node.as<PermuteColumns>()) return nullptr;
  return kernel_of([type = graph.type(node.input(PermuteColumns::x))](const Call& call) {
    return PermuteProblem{type.dtype,
                          rows_of(type, call),
                          width_of(type),
                          call.input(PermuteColumns::x),
                          call.input<std::int32_t>(PermuteColumns::order),
                          call.output()};
  });
}

}  // namespace bolide::cuda
