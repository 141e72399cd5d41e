#include "backends/cpu/simd/tactics.h"

#include <algorithm>

#include "backends/cpu/adapter_tactics.h"
#include "backends/cpu/cpu_device.h"
#include "backends/cpu/step_tactics.h"

namespace bolide::cpu::simd {
namespace {

template <auto make>
std::unique_ptr<Kernel> in_float32(const Graph& graph, const Node& node) {
  const auto is_narrow = [&](ValueId id) {
    return id != kNoValue && !graph.value(id).weight && size_of(graph.type(id).dtype) == 2;
  };
  if (std::ranges::any_of(node.inputs, is_narrow) || std::ranges::any_of(node.outputs, is_narrow)) return nullptr;
  return make(graph, node);
}

}  // namespace

const Target& target() {
  static constexpr Tactic kTactics[] = {
      {"expand", make_expand},
      {"rotations", make_rotations},
      {"plan_attention", make_plan_attention},
      {"select_outputs", make_select_outputs},
      {"sample", make_sample},
      {"insert_embeddings", make_insert_embeddings},
      {"panel_embed", in_float32<make_embed>},
      {"panel_linear", in_float32<make_linear>},
      {"panel_low_rank", in_float32<make_panel_low_rank>},
      {"vector_norm", in_float32<make_norm>},
      {"vector_pointwise", in_float32<make_pointwise>},
      {"vector_round", in_float32<make_round>},
      {"vector_quantize", in_float32<make_quantize>},
      {"prescale", in_float32<make_prescale>},
      {"permute_columns", in_float32<make_permute_columns>},
      {"panel_append_kv", in_float32<make_append_kv>},
      {"panel_move_sinks", make_move_sinks},
      {"tiled_attend", in_float32<make_attend>},
  };
  static constexpr Target kTarget{.name = "cpu",
                                  .tactics = kTactics,
                                  .page_size = kPageSize,
                                  .float32_activations = true,
                                  .low_rank_layout = low_rank_layout};
  return kTarget;
}

}  // namespace bolide::cpu::simd
