// The CUDA tactics, and what they share.
#pragma once

#include <memory>
#include <utility>

#include "backends/cuda/device.h"

#include "backends/cuda/tile/kv_cache.h"
#include "backends/cuda/tile/layout.h"
#include "ops/attention.h"
#include "runtime/tactic.h"

namespace bolide::cuda {

using KernelPtr = std::unique_ptr<Kernel>;

KernelPtr make_tensor_core_linear(const Graph& graph, const Node& node);
KernelPtr make_plain_linear(const Graph& graph, const Node& node);
KernelPtr make_plan_attention(const Graph& graph, const Node& node);
KernelPtr make_tensor_core_attention(const Graph& graph, const Node& node);
KernelPtr make_plain_attention(const Graph& graph, const Node& node);
KernelPtr make_append_kv(const Graph& graph, const Node& node);
KernelPtr make_move_sinks(const Graph& graph, const Node& node);
KernelPtr make_expand(const Graph& graph, const Node& node);
KernelPtr make_rotations(const Graph& graph, const Node& node);
KernelPtr make_embed(const Graph& graph, const Node& node);
KernelPtr make_select_outputs(const Graph& graph, const Node& node);
KernelPtr make_pointwise(const Graph& graph, const Node& node);
KernelPtr make_norm(const Graph& graph, const Node& node);
KernelPtr make_prescale(const Graph& graph, const Node& node);
KernelPtr make_round(const Graph& graph, const Node& node);
KernelPtr make_quantize(const Graph& graph, const Node& node);
KernelPtr make_permute_columns(const Graph& graph, const Node& node);
KernelPtr make_low_rank(const Graph& graph, const Node& node);
KernelPtr make_insert_embeddings(const Graph& graph, const Node& node);
KernelPtr make_sample(const Graph& graph, const Node& node);

LowRankLayout low_rank_layout(DType dtype);

inline KvCache cache_of(const Call& call, const StateSpec& state) {
  KvCache cache{call.states[state.index], state.shape.kv_heads, state.shape.head_size};
  if (state.coding) {
    cache.storage = state.coding->code == Code::fp8 ? Storage::fp8 : Storage::int8;
    cache.key_scale = state.coding->key_scale;
    cache.value_scale = state.coding->value_scale;
  }
  return cache;
}

inline int rows_of(const Type& type, const Call& call) { return static_cast<int>(type.shape.front().at(call.sizes)); }
inline int width_of(const Type& type) { return static_cast<int>(type.width()); }

// A kernel that is nothing but a launch of what `describe` makes of each call.
template <class Describe>
class DescribedKernel : public Kernel {
 public:
  explicit DescribedKernel(Describe describe) : describe_(std::move(describe)) {}
  void launch(const Call& call) const override { launch_problem(device_of(call).queue(), describe_(call)); }

 private:
  Describe describe_;
};

template <class Describe>
KernelPtr kernel_of(Describe describe) {
  return std::make_unique<DescribedKernel<Describe>>(std::move(describe));
}

}  // namespace bolide::cuda
