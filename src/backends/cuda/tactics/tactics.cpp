#include "backends/cuda/tactics/tactics.h"

#include "backends/cuda/cuda_backend.h"

namespace bolide::cuda {

const Target& target() {
  static constexpr Tactic kTactics[] = {
      {"tensor_core_linear", make_tensor_core_linear},
      {"plain_linear", make_plain_linear},
      {"plan_attention", make_plan_attention},
      {"tensor_core_attention", make_tensor_core_attention},
      {"plain_attention", make_plain_attention},
      {"append_kv", make_append_kv},
      {"move_sinks", make_move_sinks},
      {"expand", make_expand},
      {"rotations", make_rotations},
      {"embed", make_embed},
      {"select_outputs", make_select_outputs},
      {"pointwise", make_pointwise},
      {"norm", make_norm},
      {"prescale", make_prescale},
      {"round", make_round},
      {"quantize", make_quantize},
      {"permute_columns", make_permute_columns},
      {"low_rank", make_low_rank},
      {"insert_embeddings", make_insert_embeddings},
      {"sample", make_sample},
  };
  static constexpr Target kTarget{
      .name = "cuda", .tactics = kTactics, .page_size = kPageSize, .low_rank_layout = low_rank_layout};
  return kTarget;
}

}  // namespace bolide::cuda
