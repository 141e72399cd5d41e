// The tuned path. Activations are float32; weights and the cache keep the model's type or their codes.
#pragma once

#include <memory>

#include "runtime/tactic.h"

namespace bolide::cpu::simd {

const Target& target();

std::unique_ptr<Kernel> make_embed(const Graph& graph, const Node& node);
std::unique_ptr<Kernel> make_linear(const Graph& graph, const Node& node);
std::unique_ptr<Kernel> make_norm(const Graph& graph, const Node& node);
std::unique_ptr<Kernel> make_pointwise(const Graph& graph, const Node& node);
std::unique_ptr<Kernel> make_round(const Graph& graph, const Node& node);
std::unique_ptr<Kernel> make_quantize(const Graph& graph, const Node& node);
std::unique_ptr<Kernel> make_prescale(const Graph& graph, const Node& node);
std::unique_ptr<Kernel> make_permute_columns(const Graph& graph, const Node& node);
std::unique_ptr<Kernel> make_append_kv(const Graph& graph, const Node& node);
std::unique_ptr<Kernel> make_move_sinks(const Graph& graph, const Node& node);
std::unique_ptr<Kernel> make_attend(const Graph& graph, const Node& node);

// Fewer elements than this are not worth another thread's attention.
inline constexpr std::int64_t kGrainElements = 16 << 10;

}  // namespace bolide::cpu::simd
