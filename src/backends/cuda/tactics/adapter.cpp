// Tactics for the ops of ops/adapter.h.
#include "ops/adapter.h"

#include "backends/cuda/kernels/adapter.h"
#include "backends/cuda/tactics/tactics.h"

namespace bolide::cuda {

LowRankLayout low_rank_layout(DType) { return kLowRankLayout; }

KernelPtr make_low_rank(const Graph& graph, const Node& node) {
  const auto* op = node.as<LowRank>();
  if (!op || op->weights != graph.type(node.input(0)).dtype) return nullptr;
  return kernel_of([dtype = op->weights, shape = low_rank_shape(graph, node)](const Call& call) {
    return LowRankProblem{.dtype = dtype,
                          .shape = shape,
                          .group_count = call.sizes.adapter_groups,
                          .groups = shape.groups(call.adapters),
                          .reads_once = call.sizes.rows <= kMostRecordedRows,
                          .x = call.input(0),
                          .y = call.output(),
                          .has_high_ranks = (call.sizes.conditions & kHighRanks) != 0};
  });
}

KernelPtr make_insert_embeddings(const Graph& graph, const Node& node) {
  if (!node.as<InsertEmbeddings>()) return nullptr;
  return kernel_of([type = graph.type(node.input(0))](const Call& call) {
    return InsertProblem{type.dtype, call.sizes.rows, width_of(type), call.adapters.embeddings, call.inputs[0]};
  });
}

}  // namespace bolide::cuda
