// Tactics for the ops of ops/attention.h.
#include "backends/cuda/kernels/attention.h"

#include "backends/cuda/kernels/rows.h"
#include "backends/cuda/tactics/tactics.h"

namespace bolide::cuda {
namespace {

AttentionGeometry geometry_of(const AttentionShape& shape) {
  return {shape.kv_heads, shape.group(), shape.head_size, shape.window};
}

AttentionMode mode_of(const AttentionShape& shape, const Call& call) {
  // Chunks of more rows fill the GPU without cutting their contexts.
  constexpr int kMostRowsToCut = 2304;
  const Sizes& sizes = call.sizes;
  if (!device_of(call).queue().is_hopper()) {
    return {.narrow = sizes.single_rows > 0 && !call.limits.deterministic, .deterministic = call.limits.deterministic};
  }
  const bool cuts_chunks = sizes.chunks > 0 && sizes.rows <= kMostRowsToCut;
  if (call.limits.deterministic) {
    return {.wide = true, .merge = cuts_chunks || sizes.single_rows > 0, .deterministic = true};
  }
  const bool shares = sizes.shares_prefixes && shape.window == 0;
  return {.wide = shares || sizes.chunks > 0,
          .narrow = sizes.single_rows > 0,
          .merge = shares || cuts_chunks,
          .shares_prefixes = shares};
}

PlanCapacity capacity_of(const AttentionShape& shape, const StepLimits& limits) {
  return {limits.spans, limits.rows, geometry_of(shape)};
}

AttentionWork work_of(const AttentionShape& shape, const Call& call, void* plan) {
  return {geometry_of(shape), mode_of(shape, call), capacity_of(shape, call.limits), call.step,
          static_cast<AttentionPlan*>(plan)};
}

AttentionProblem problem_of(const Attend& op, const Call& call) {
  const KvCache cache = cache_of(call, op.state);
  const float code_scale = op.rounding ? op.rounding->scale : 1;
  // The plan is an input to the graph, but the kernels keep counters in it.
  return {work_of(op.state.shape, call, call.inputs[Attend::plan]),
          op.state.dtype,
          op.scale,
          cache,
          call.input(Attend::query),
          call.output(),
          static_cast<float*>(call.workspace),
          call.output<float>(Quantize::scales),
          code_scale,
          (cache.storage == Storage::fp8 ? cache.value_scale : 1) / code_scale};
}

bool can_store(const CacheCoding& coding) {
  return coding.code == Code::int8 || (coding.code == Code::fp8 && coding.key_scale > 0 && coding.value_scale > 0);
}

bool can_attend(const Graph& graph, const Node& node, const StateSpec& state) {
  if (state.coding && !can_store(*state.coding)) return false;
  return graph.type(node.input(0)).dtype == state.dtype && state.shape.head_size % 2 == 0 &&
         state.shape.head_size <= kLargestPlainHead;
}

class PlanKernel final : public Kernel {
 public:
  explicit PlanKernel(AttentionShape shape) : shape_(shape) {}

  std::int64_t opaque_bytes(const StepLimits& limits) const override {
    return AttentionPlan::bytes(capacity_of(shape_, limits));
  }
  void launch(const Call& call) const override {
    launch_plan_attention(device_of(call).queue(), work_of(shape_, call, call.output()));
  }

 private:
  AttentionShape shape_;
};

class TensorCoreAttentionKernel final : public Kernel {
 public:
  explicit TensorCoreAttentionKernel(Attend op) : op_(std::move(op)) {}

  std::int64_t workspace_bytes(const StepLimits& limits) const override {
    const AttentionShape& shape = op_.state.shape;
    return AttentionWork::workspace_bytes(capacity_of(shape, limits), geometry_of(shape), limits.deterministic);
  }
  void launch(const Call& call) const override {
    Queue& queue = device_of(call).queue();
    const AttentionProblem problem = problem_of(op_, call);
    if (!queue.is_hopper() && (call.sizes.chunks > 0 || !problem.mode.narrow)) {
      launch_ampere_attention(queue, problem, call.sizes.rows,
                              std::min(call.sizes.rows, call.sizes.single_rows + call.sizes.chunks));
    }
    if (problem.mode.wide) launch_wide_attention(queue, problem);
    if (problem.mode.narrow) launch_narrow_attention(queue, problem, call.sizes.single_rows);
    if (problem.mode.merge) launch_merge_attention(queue, problem, call.sizes.rows);
  }

 private:
  Attend op_;
};

class PlainAttentionKernel final : public Kernel {
 public:
  explicit PlainAttentionKernel(Attend op) : op_(std::move(op)) {}

  void launch(const Call& call) const override {
    launch_plain_attention(device_of(call).queue(), problem_of(op_, call), call.sizes.rows);
  }

 private:
  Attend op_;
};

}  // namespace

KernelPtr make_plan_attention(const Graph&, const Node& node) {
  const auto* op = node.as<PlanAttention>();
  return op ? std::make_unique<PlanKernel>(op->shape) : nullptr;
}

KernelPtr make_tensor_core_attention(const Graph& graph, const Node& node) {
  const auto* op = node.as<Attend>();
  if (!op || !can_attend(graph, node, op->state) || op->state.dtype == DType::f32 || op->scale <= 0) return nullptr;
  if (op->rounding && op->rounding->code != Code::fp8) return nullptr;
  const int head_size = op->state.shape.head_size;
  return head_size == 64 || head_size == 128 ? std::make_unique<TensorCoreAttentionKernel>(*op) : nullptr;
}

KernelPtr make_plain_attention(const Graph& graph, const Node& node) {
  const auto* op = node.as<Attend>();
  return op && !op->rounding && can_attend(graph, node, op->state) ? std::make_unique<PlainAttentionKernel>(*op)
                                                                   : nullptr;
}

KernelPtr make_append_kv(const Graph& graph, const Node& node) {
  if (!node.as<AppendKv>() || !can_attend(graph, node, node.as<AppendKv>()->state)) return nullptr;
  return kernel_of([op = *node.as<AppendKv>()](const Call& call) {
    const AttentionShape& shape = op.state.shape;
    const bool merged = call.input(AppendKv::key) == nullptr;
    const auto source = [&](std::size_t input, std::int64_t width, std::int64_t merged_offset, const float* gain) {
      const void* data =
          merged ? call.input<std::byte>(AppendKv::query) + merged_offset * size_of(op.state.dtype) : call.input(input);
      return AppendProblem::Source{data, static_cast<int>(merged ? shape.query_width() + 2 * shape.kv_width() : width),
                                   gain};
    };
    return AppendProblem{
        op.state.dtype,
        call.sizes.rows,
        shape.heads,
        source(AppendKv::query, shape.query_width(), 0, call.input<float>(AppendKv::query_gain)),
        source(AppendKv::key, shape.kv_width(), shape.query_width(), call.input<float>(AppendKv::key_gain)),
        source(AppendKv::value, shape.kv_width(), shape.query_width() + shape.kv_width(), nullptr),
        op.epsilon,
        call.input<float>(AppendKv::rotations),
        call.input<std::int32_t>(AppendKv::entries),
        cache_of(call, op.state),
        call.output()};
  });
}

}  // namespace bolide::cuda
